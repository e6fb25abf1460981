//go:build linux

package limit

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// quickFiles is how many files a job may have and still be measured after every change. They take about 2 ms.
	// They are counted and not timed, so that a busy machine does not change a verdict.
	quickFiles = 1000
	// restFactor is how many times as long as a larger measurement took the estimate is trusted afterwards.
	restFactor = 50
	// firstRest is how long the estimate of a larger job is trusted at its start.
	firstRest = 100 * time.Millisecond
)

// A usage is what a job has on the disk, and how many files were looked at to find that out.
type usage struct{ bytes, files int64 }

// An estimate saves searching large folders after each command, and all the time while a sandbox is up.
// A job has grown by no more than its file system has lost since it was last measured, unless others have freed
// space at the same moment. So an estimate is trusted only for a while.
type estimate struct {
	folder string

	// mu is held during a measurement, so that callers share one and do not each make their own.
	mu          sync.Mutex
	bound, free int64
	changed     bool
	// trustedUntil is zero while measuring is quick.
	trustedUntil time.Time
}

func newEstimate(folder string, used usage) *estimate {
	e := &estimate{folder: folder, bound: used.bytes}
	e.free = e.freeNow()
	if used.files > quickFiles {
		e.trustedUntil = time.Now().Add(firstRest)
	}
	return e
}

// freeNow counts each free inode as the least that a file is charged.
func (e *estimate) freeNow() int64 {
	var disk unix.Statfs_t
	_ = unix.Statfs(e.folder, &disk)
	return int64(disk.Bfree)*disk.Bsize + int64(disk.Ffree)*leastCharge
}

// atMost returns an upper bound of what the job uses if that is no more than enough, and otherwise what measure does.
func (e *estimate) atMost(enough int64, measure func() usage) int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.update()
	if e.bound > enough || e.changed && e.trustedUntil.IsZero() {
		e.replace(measure)
	}
	return e.bound
}

// isQuick reports whether the last measurement found few files.
func (e *estimate) isQuick() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.trustedUntil.IsZero()
}

// refresh measures anew if the estimate is no longer trusted. No command waits for that.
func (e *estimate) refresh(measure func() usage) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.update()
	if e.changed && time.Now().After(e.trustedUntil) {
		e.replace(measure)
	}
}

// update adds what the file system has lost since the last call.
func (e *estimate) update() {
	free := e.freeNow()
	e.bound += max(0, e.free-free)
	e.changed = e.changed || free != e.free
	e.free = free
}

func (e *estimate) replace(measure func() usage) {
	began := time.Now()
	used := measure()
	e.bound, e.changed, e.trustedUntil = used.bytes, false, time.Time{}
	if used.files > quickFiles {
		e.trustedUntil = began.Add(restFactor * time.Since(began))
	}
}
