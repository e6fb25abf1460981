//go:build linux

package cache

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strconv"
	"syscall"
	"time"

	"playpen/storage"
)

// An item is a file of the cache, or an unpacked package.
type item struct {
	path     string
	size     int64
	used     time.Time
	unpacked bool
}

// KeepTrimmed trims now and after each TrimSoon, until ctx ends. That keeps the work off the jobs' own path.
func (c *Cache) KeepTrimmed(ctx context.Context) {
	var room int64 // How much more the cache may take before it has to be measured again.
	for {
		began := time.Now()
		room -= c.growth.Swap(0)
		if room <= 0 {
			room = c.trim()
		}
		select { // However large the cache, trimming takes a small part of the time.
		case <-time.After(time.Second + min(50*time.Since(began), time.Minute)):
		case <-ctx.Done():
			return
		}
		releaseMemory()
		select {
		case <-c.used:
		case <-ctx.Done():
			return
		}
	}
}

// TrimSoon wakes KeepTrimmed.
func (c *Cache) TrimSoon() {
	select {
	case c.used <- struct{}{}:
	default:
	}
}

// Trim brings the cache down to its size. It removes what was used longest ago, but no package that a job is using.
// Files need no lock: a job reads one that it has opened to the end, and fetches one that is gone.
func (c *Cache) Trim() { c.trim() }

// trim returns the room that there was before it removed anything.
func (c *Cache) trim() (room int64) {
	all := append(c.files(), c.packages()...)
	room = c.size
	for _, s := range all {
		room -= s.size
	}
	c.remove(all, -room)
	return room
}

// releaseMemory gives back what a large job has left in the heap, which Go would keep for minutes.
func releaseMemory() {
	held := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	metrics.Read(held)
	if held[0].Value.Uint64()+held[1].Value.Uint64() > 8<<20 {
		debug.FreeOSMemory()
	}
}

// remove takes at least that many bytes out of all, if it can, starting with what was used longest ago.
func (c *Cache) remove(all []item, bytes int64) {
	slices.SortFunc(all, func(a, b item) int { return a.used.Compare(b.used) })
	for _, s := range all {
		if bytes <= 0 {
			return
		}
		if s.unpacked {
			c.discard(s.path)
		} else {
			_ = os.Remove(s.path)
		}
		if _, err := os.Lstat(s.path); err != nil {
			bytes -= s.size
		}
	}
}

// files lists the cached files, and removes abandoned drafts.
func (c *Cache) files() (all []item) {
	entries, _ := os.ReadDir(string(c.blobs))
	for _, e := range entries {
		path := filepath.Join(string(c.blobs), e.Name())
		info, err := e.Info()
		switch {
		case err != nil:
		case !storage.IsDraft(e.Name()):
			all = append(all, item{path: path, size: spaceOf(info), used: lastUse(info)})
		case storage.IsAbandonedDraft(info):
			_ = os.Remove(path)
		}
	}
	return all
}

// packages lists the unpacked packages.
func (c *Cache) packages() (all []item) {
	top := filepath.Join(c.dir, "packages")
	dirs, _ := fs.Glob(os.DirFS(top), "*/*/*")
	for _, dir := range dirs {
		dir = filepath.Join(top, dir)
		if info, err := os.Lstat(dir); err == nil {
			all = append(all, item{path: dir, size: sizeOf(dir), used: info.ModTime(), unpacked: true})
		}
	}
	return all
}

// sizeOf returns the room that an unpacked package takes. That never changes, so it is measured once and kept there.
func sizeOf(dir string) (size int64) {
	record := filepath.Join(dir, "size")
	if kept, _ := storage.ReadFile(record, 32); len(kept) > 0 {
		size, _ = strconv.ParseInt(string(kept), 10, 64)
		return size
	}
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			size += spaceOf(info)
		}
		return nil
	})
	if before, err := os.Lstat(dir); err == nil {
		_ = os.WriteFile(record, strconv.AppendInt(nil, size, 10), 0o600)
		_ = os.Chtimes(dir, time.Time{}, before.ModTime()) // The folder's time records its last use.
	}
	return size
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
