package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// ErrLocked says that someone else holds the lock.
var ErrLocked = errors.New("held by another process")

// TryLock locks an existing file or folder against other callers, or fails with
// ErrLocked. The lock ends when it is closed or the process dies.
func TryLock(path string) (io.Closer, error) {
	return lock(path, syscall.LOCK_EX, func() error { return ErrLocked })
}

// Lock is TryLock that waits until ctx ends. Any number of shared locks may be held together. While it waits it
// holds up no one. It calls waiting, which may be nil, once it has waited for a second.
func Lock(ctx context.Context, path string, shared bool, waiting func()) (io.Closer, error) {
	how := syscall.LOCK_EX
	if shared {
		how = syscall.LOCK_SH
	}
	since := time.Now()
	// It polls, because a blocked flock cannot be interrupted.
	return lock(path, how, func() error {
		if waiting != nil && time.Since(since) > time.Second {
			waiting()
			waiting = nil
		}
		time.Sleep(5 * time.Millisecond)
		return context.Cause(ctx)
	})
}

// lock tries again for as long as whenHeld returns nil.
func lock(path string, how int, whenHeld func() error) (io.Closer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for err == nil {
		err = syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = whenHeld()
		}
	}
	f.Close()
	return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
}
