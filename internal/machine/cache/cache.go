//go:build linux

// Package cache keeps what a machine has fetched from its host: files by their digests, and wheel sets and
// containers unpacked. It holds them to a size, and gives way when the disk fills.
package cache

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"

	"playpen/internal/machine/workdir"
	"playpen/storage"
)

// A Cache holds files and packages under the runner's folder. It is safe for concurrent use, by several processes too.
type Cache struct {
	dir     string
	size    int64
	blobs   storage.Blobs
	scratch *workdir.Store
	logf    func(format string, args ...any)

	// installing has a channel for each package's folder, which serves as a lock so that it is unpacked once.
	installing sync.Map
	// used wakes KeepTrimmed, and growth is at least what has been added since that last looked.
	used   chan struct{}
	growth atomic.Int64
}

// Open returns the cache under dir, which is trimmed to size bytes beyond what jobs are using.
func Open(dir string, size int64, scratch *workdir.Store, logf func(format string, args ...any)) (*Cache, error) {
	c := &Cache{dir: dir, size: size, scratch: scratch, logf: logf, used: make(chan struct{}, 1)}
	c.blobs = storage.Blobs(filepath.Join(dir, "cache"))
	return c, storage.MakeDir(string(c.blobs))
}

// Retry calls fetch again for as long as it fails on a damaged file of the cache, which is removed each time.
// The cache is not synced, and is trusted no more than the host: it is checked at each use.
func (c *Cache) Retry(fetch func() error) error {
	for {
		err := fetch()
		corrupt, damaged := errors.AsType[*storage.CorruptError](err)
		if !damaged || os.Remove(c.blobs.Path(corrupt.Want.Digest)) != nil {
			return Explain(err)
		}
	}
}

// Explain adds the next step to an error that says that the host's content is missing or wrong.
func Explain(err error) error {
	if storage.IsDamage(err) {
		return fmt.Errorf("%w; the host's share was changed or damaged, and signing the same files again repairs it", err)
	}
	return err
}

const (
	// LeastRoom is enough free space to make a job's folders and logs.
	LeastRoom = 1 << 20
	// workingRoom is the free space that the cache leaves to a job beyond its inputs.
	workingRoom = 512 << 20
	// bytesPerFile is how much room a free inode stands for. It is the ratio with which ext4 is made.
	bytesPerFile = 16 << 10
)

// FreeRoom returns the free bytes of the disk, or fewer if it is running out of inodes.
func (c *Cache) FreeRoom() int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(c.dir, &disk) != nil {
		return math.MaxInt64
	}
	free := disk.Bavail * uint64(disk.Bsize)
	if disk.Files > 0 && disk.Ffree < free/bytesPerFile {
		free = disk.Ffree * bytesPerFile
	}
	return int64(free)
}

// MakeRoom empties the cache until that many bytes are free on the disk, and reports whether they are.
// Packages go last, because removing one takes a little room itself and unpacking it again is slow.
func (c *Cache) MakeRoom(bytes int64) bool {
	for _, list := range []func() []item{c.files, c.packages} {
		free := c.FreeRoom()
		if free >= bytes {
			return true
		}
		c.remove(list(), bytes-free)
	}
	return c.FreeRoom() >= bytes
}
