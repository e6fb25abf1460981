package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ErrLocked says that someone else holds the lock.
var ErrLocked = errors.New("held by another process")

// TryLock locks an existing file or folder against other callers, or fails with
// ErrLocked. The lock ends when it is closed or the process dies.
func TryLock(path string) (io.Closer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = ErrLocked
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return f, nil
}
