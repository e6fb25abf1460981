//go:build linux

package limit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

const (
	// leastCharge is for each file, so that a job cannot use up the inodes with empty ones.
	leastCharge = 512
	// maxDepth is how far down folders are measured.
	maxDepth = 128
	// clearingRoom is how much a job may add to a workspace that is over its limit already.
	clearingRoom = 16 << 10
	// reserve is how much of the file system is kept free for the runner.
	reserve = 128 << 20
	// blockSize is what most file systems give a small file.
	blockSize = 4096
	// filesPerProcess is how many files take as long to look at as a process does, apart from its descriptors.
	filesPerProcess = 15
)

// A disk is the folders that a job may write, which are on one file system.
type disk struct {
	folders []string
	device  uint64
	// allowed is the most that they may hold. held and free are as the job began.
	allowed    atomic.Int64
	held, free int64
	// granted is the limit, with the job's own input.
	granted  int64
	staysUp  bool
	estimate *estimate
}

// Measure notes how the job's folders look before it starts. The job's own input, of
// that size, does not count against it. InFirst, unless it is zero, is what the first folder holds.
// It returns the most that one file may grow to, or 0.
func (g *Guard) Measure(folders []string, input, inFirst int64, staysUp bool) (fileSize int64, _ error) {
	if g.Means.Disk == job.Unlimited {
		return 0, nil
	}
	var stat unix.Stat_t
	if err := unix.Stat(folders[0], &stat); err != nil {
		return 0, err
	}
	d := &disk{folders: folders, device: stat.Dev, staysUp: staysUp}
	if inFirst > 0 {
		folders = folders[1:]
	}
	used, _ := measure(folders)
	used.bytes += inFirst
	used.files += inFirst / blockSize
	d.held = used.bytes
	d.estimate = newEstimate(d.folders[0], used)
	// In a workspace that is over the limit already, a job must be able to clear up.
	d.granted = g.limits.Disk + min(input, d.held)
	d.allowed.Store(max(d.granted, d.held+clearingRoom))
	d.free = d.available()
	g.disk = d
	return d.allowed.Load() + 1, nil
}

// FileSizeNow returns the most that the next command should let a file grow to. A job is killed only once it has
// passed its limit, and what it has written stays. So without this, each retry would take a workspace further past.
func (g *Guard) FileSizeNow(most int64) int64 {
	if d := g.disk; d != nil && d.held > 2*d.granted && g.used(2*d.granted) > 2*d.granted {
		return 4 * clearingRoom
	}
	return most
}

// used returns what the job has on the disk. Where that is surely no more than enough, it may return an upper bound.
func (g *Guard) used(enough int64) int64 {
	switch {
	case g.disk.staysUp:
	case g.disk.estimate.isQuick(): // Some file systems are late to count what was written.
		enough = -1
	default: // No later look will correct the verdict on its only command, so the estimate needs a wide margin.
		enough = enough/2 - 256<<20
	}
	return g.disk.estimate.atMost(enough, g.usedExactly)
}

func (g *Guard) usedExactly() usage {
	d := g.disk
	used, sawFolders := measure(d.folders)
	unnamed, sawProcesses := unnamedFiles(g.job.Processes(), func(dev uint64) bool { return dev == d.device })
	used.bytes += unnamed.bytes
	used.files += unnamed.files
	if !sawFolders || !sawProcesses { // A job that hides its files answers for all that the file system has lost.
		used.bytes = max(used.bytes, d.held+d.free-d.available())
	}
	return used
}

// CheckRoom says why the job's folders cannot take that many more bytes.
func (g *Guard) CheckRoom(bytes int64) error {
	if g.disk == nil || bytes == 0 {
		return nil
	}
	if enough := g.disk.allowed.Load() - bytes; g.used(enough) <= enough {
		return nil
	}
	const format = "%s more would pass the workspace's limit of %s; remove some files, or start it with a larger --disk"
	return fmt.Errorf(format, text.Size(bytes), text.Size(g.limits.Disk))
}

// watchDisk is checkDisk for while nobody is waiting.
func (g *Guard) watchDisk() *Breach {
	if g.disk != nil && !g.disk.estimate.isQuick() {
		g.disk.estimate.refresh(g.usedExactly)
	}
	return g.checkDisk(false)
}

func (g *Guard) checkDisk(afterCommand bool) *Breach {
	d := g.disk
	if d == nil {
		return nil
	}
	allowed := d.allowed.Load()
	enough := allowed
	// After a command, a workspace is measured if that is quick. So is one that was over its limit, since an estimate
	// never falls and would not show a clearing up.
	if afterCommand && d.staysUp && (d.estimate.isQuick() || allowed > g.limits.Disk) {
		enough = -1
	}
	used, free := g.used(enough), d.available()
	if d.staysUp && used+clearingRoom < allowed { // What it has cleared up, it may not take again.
		d.allowed.Store(max(g.limits.Disk, used+clearingRoom))
	}
	switch {
	case used > allowed:
		const format = "out of disk: the job passed its limit of %s; give a larger --disk"
		return &Breach{job.Ended(job.OutOfDisk, fmt.Sprintf(format, text.Size(g.limits.Disk)))}
	case free < min(reserve, d.free/8):
		const format = "out of disk: the machine has only %s left, within the job's --disk of %s; free some space on it"
		return &Breach{job.Ended(job.OutOfDisk, fmt.Sprintf(format, text.Size(free), text.Size(g.limits.Disk)))}
	}
	return nil
}

func (d *disk) available() int64 {
	free, _ := storage.FreeSpace(d.folders[0])
	return free
}

// measure returns what the folders hold, and whether it could see all of it.
func measure(folders []string) (usage, bool) {
	t := tally{linked: map[uint64]bool{}}
	for _, folder := range folders {
		t.add(unix.AT_FDCWD, folder, 0)
	}
	return t.usage, !t.incomplete
}

// Charge returns how many bytes count against the limit for a file or a folder with that many blocks.
func Charge(blocks int64) int64 { return max(blocks*512, leastCharge) }

type tally struct {
	usage
	incomplete bool
	linked     map[uint64]bool
}

// add counts what a folder holds. The job may be changing it, so no link is followed and no path is reused.
func (t *tally) add(parent int, name string, depth int) {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		t.incomplete = t.incomplete || !errors.Is(err, unix.ENOENT)
		return
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(1024)
		if err != nil {
			t.incomplete = t.incomplete || !errors.Is(err, io.EOF) && !errors.Is(err, unix.ENOENT)
			return
		}
		for _, name := range names {
			var stat unix.Stat_t
			if err := unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
				t.incomplete = t.incomplete || !errors.Is(err, unix.ENOENT)
				continue
			}
			isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
			if t.linked[stat.Ino] {
				stat.Blocks = 0
			} else if !isDir && stat.Nlink > 1 && stat.Blocks > 0 {
				t.linked[stat.Ino] = true
			}
			t.bytes += Charge(stat.Blocks)
			t.files++
			if isDir && depth == maxDepth {
				t.incomplete = true
			} else if isDir {
				t.add(fd, name, depth+1)
			}
		}
	}
}
