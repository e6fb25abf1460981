//go:build linux

package runner

import (
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"syscall"
	"time"

	"playpen/storage"
)

// draftPatience is how long a draft in the cache may go unwritten before it counts as a killed runner's.
const draftPatience = time.Hour

// A stored is a file of the cache, or an unpacked package.
type stored struct {
	path     string
	size     int64
	used     time.Time
	unpacked bool
}

// A trimmer holds the cache and the packages to CacheSize. It needs no lock for the cache:
// a job reads a file that it has opened to the end, and fetches one that is gone.
type trimmer struct {
	*runner
	// sizes remembers the packages, which never change.
	sizes map[string]int64
	// room is how much more the cache may take before it has to be measured again.
	room int64
}

// boundCache trims now and after each job, away from the jobs' own path, until the runner stops.
func (r *runner) boundCache() {
	for t := (trimmer{runner: r}); ; {
		began := time.Now()
		if t.room -= r.cacheGrowth.Swap(0); t.room <= 0 {
			t.trim()
		}
		select { // However large the cache, this takes a small part of the time.
		case <-time.After(time.Second + min(50*time.Since(began), time.Minute)):
		case <-r.jobs.Done():
			return
		}
		releaseMemory()
		select {
		case <-r.cacheUsed:
		case <-r.jobs.Done():
			return
		}
	}
}

// releaseMemory gives back what a large job has left in the heap, which Go would keep for minutes.
func releaseMemory() {
	held := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	if metrics.Read(held); held[0].Value.Uint64()+held[1].Value.Uint64() > 8<<20 {
		debug.FreeOSMemory()
	}
}

func (r *runner) trimSoon() {
	select {
	case r.cacheUsed <- struct{}{}:
	default:
	}
}

// trim removes what was used longest ago, but no package that a job is using.
func (t *trimmer) trim() {
	all := append(t.files(), t.packages()...)
	t.room = t.CacheSize
	for _, s := range all {
		t.room -= s.size
	}
	t.remove(all, -t.room)
}

// remove takes at least that many bytes out of all, if it can, starting with what was used longest ago.
func (t *trimmer) remove(all []stored, bytes int64) {
	slices.SortFunc(all, func(a, b stored) int { return a.used.Compare(b.used) })
	for _, s := range all {
		if bytes <= 0 {
			return
		}
		if s.unpacked {
			t.discard(s.path)
		} else {
			_ = os.Remove(s.path)
		}
		if _, err := os.Lstat(s.path); err != nil {
			bytes -= s.size
		}
	}
}

const (
	// leastRoom is enough free space to make a job's folders and logs.
	leastRoom = 1 << 20
	// workingRoom is the free space that the cache leaves to a job beyond its inputs.
	workingRoom = 512 << 20
	// bytesPerFile is how much room a free inode stands for. It is the ratio with which ext4 is made.
	bytesPerFile = 16 << 10
)

// makeRoom empties the cache until that many bytes are free on the disk, and reports whether they are.
// Packages go last, because removing one takes a little room itself and unpacking it again is slow.
func (r *runner) makeRoom(bytes int64) bool {
	t := trimmer{runner: r}
	for _, list := range []func() []stored{t.files, t.packages} {
		free := r.freeRoom()
		if free >= bytes {
			return true
		}
		t.remove(list(), bytes-free)
	}
	return r.freeRoom() >= bytes
}

// freeRoom returns the free bytes of the disk, or fewer if it is running out of inodes.
func (r *runner) freeRoom() int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(r.Dir, &disk) != nil {
		return math.MaxInt64
	}
	free := disk.Bavail * uint64(disk.Bsize)
	if disk.Files > 0 && disk.Ffree < free/bytesPerFile {
		free = disk.Ffree * bytesPerFile
	}
	return int64(free)
}

// files also removes abandoned drafts.
func (t *trimmer) files() (all []stored) {
	entries, _ := os.ReadDir(string(t.cache()))
	for _, e := range entries {
		path := filepath.Join(string(t.cache()), e.Name())
		switch info, err := e.Info(); {
		case err != nil:
		case !storage.IsDraft(e.Name()):
			all = append(all, stored{path: path, size: spaceOf(info), used: lastUse(info)})
		case time.Since(info.ModTime()) > draftPatience:
			_ = os.Remove(path)
		}
	}
	return all
}

func (t *trimmer) packages() (all []stored) {
	top, sizes := filepath.Join(t.Dir, "packages"), map[string]int64{}
	dirs, _ := fs.Glob(os.DirFS(top), "*/*/*")
	for _, dir := range dirs {
		dir = filepath.Join(top, dir)
		info, err := os.Lstat(dir)
		if err != nil {
			continue
		}
		if sizes[dir] = t.sizes[dir]; sizes[dir] == 0 {
			_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
				if info != nil {
					sizes[dir] += spaceOf(info)
				}
				return nil
			})
		}
		all = append(all, stored{path: dir, size: sizes[dir], used: info.ModTime(), unpacked: true})
	}
	t.sizes = sizes
	return all
}

func spaceOf(info fs.FileInfo) int64 {
	return max(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
}

// lastUse is as exact as the file system's access times, which is usually to a day.
func lastUse(info fs.FileInfo) time.Time {
	if read := time.Unix(info.Sys().(*syscall.Stat_t).Atim.Unix()); read.After(info.ModTime()) {
		return read
	}
	return info.ModTime()
}
