//go:build linux

package limit

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// quickMeasurement is how long one may take and still be made after every change.
	quickMeasurement = 2 * time.Millisecond
	// restFactor is how many times as long as a slower one took the estimate is trusted afterwards.
	restFactor = 50
)

// An estimate saves searching the large folders of a sandbox that stays up, which would take much of a processor for as
// long as it does. A job has grown by no more than its file system has lost since it was last measured, unless others
// have freed space at the same moment. So an estimate is trusted only for a while.
type estimate struct {
	folder string

	// mu is held during a measurement, so that callers share one and do not each make their own.
	mu           sync.Mutex
	bound        int64
	trustedUntil time.Time
	free         int64
	changed      bool
}

func newEstimate(folder string, used int64) *estimate {
	e := &estimate{folder: folder, bound: used}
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
	began := time.Now()
	if e.bound > enough || e.changed && began.After(e.trustedUntil) {
		e.bound, e.changed = measure(), false
		if took := time.Since(began); took > quickMeasurement {
			e.trustedUntil = began.Add(restFactor * took)
		}
	}
	return e.bound
}
