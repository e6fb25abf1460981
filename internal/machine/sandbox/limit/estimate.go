//go:build linux

package limit

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// remeasureAfter is how long an estimate is trusted once the file system has changed.
// Space that others free at the same moment can hide a job's growth until then.
const remeasureAfter = 10 * time.Second

// An estimate saves searching the folders of a sandbox that stays up, which would cost a processor's time for as long
// as it does. A job can have grown by no more than its file system has lost since it was last measured.
type estimate struct {
	folder string

	// mu is held during a measurement, so that callers share one and do not each make their own.
	mu       sync.Mutex
	bound    int64
	measured time.Time
	free     int64
	changed  bool
}

func newEstimate(folder string, used int64) *estimate {
	e := &estimate{folder: folder, bound: used, measured: time.Now()}
	e.free = e.freeNow()
	return e
}

// freeNow counts each free inode as the least that a file is charged.
func (e *estimate) freeNow() int64 {
	var disk unix.Statfs_t
	_ = unix.Statfs(e.folder, &disk)
	return int64(disk.Bfree)*disk.Bsize + int64(disk.Ffree)*leastCharge
}

// atMost returns an upper bound of what the job uses if that is no more than enough, and otherwise what measure does.
func (e *estimate) atMost(enough int64, measure func() int64) int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	free := e.freeNow()
	e.bound += max(0, e.free-free)
	e.changed = e.changed || free != e.free
	e.free = free
	if e.bound > enough || e.changed && time.Since(e.measured) > remeasureAfter {
		e.bound, e.measured, e.changed = measure(), time.Now(), false
	}
	return e.bound
}
