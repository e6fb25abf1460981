package client

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// A process that waits for a run locks one byte of this file, at an offset that is derived from the run's ID.
const attendedName = "attended.lock"

// attendedFiles holds the one descriptor that this process has of each such file. Closing any descriptor of a file
// ends all of our locks on it, so it is never closed. It is not an os.File, which the garbage collector would close.
var attendedFiles = struct {
	sync.Mutex
	open map[string]int
}{open: map[string]int{}}

// attend keeps gc from removing a run until Release is called or this process ends, so that it can land the outputs.
func (f *Follower) attend() error { return f.lockByte(syscall.F_RDLCK) }

// Release lets gc remove a run that this process submitted.
func (f *Follower) Release() { _ = f.lockByte(syscall.F_UNLCK) }

func (f *Follower) lockByte(kind int16) (err error) {
	path := filepath.Join(string(f.client.Home), attendedName)
	attendedFiles.Lock()
	defer attendedFiles.Unlock()
	fd, ok := attendedFiles.open[path]
	if !ok {
		fd, err = syscall.Open(path, syscall.O_RDONLY|syscall.O_CREAT|syscall.O_CLOEXEC, 0o600)
	}
	if err == nil {
		attendedFiles.open[path] = fd
		err = syscall.FcntlFlock(uintptr(fd), syscall.F_SETLK, byteOf(f.ID, kind))
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return nil
}

// Attended reports whether the process that submitted a run is still there. It must not be this one.
func (c *Client) Attended(id string) (bool, error) {
	f, err := os.OpenFile(filepath.Join(string(c.Home), attendedName), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return false, err
	}
	defer f.Close()
	lock := byteOf(id, syscall.F_WRLCK)
	err = syscall.FcntlFlock(f.Fd(), syscall.F_GETLK, lock)
	return lock.Type != syscall.F_UNLCK, err
}

func byteOf(id string, kind int16) *syscall.Flock_t {
	n, _ := strconv.ParseUint(id, 16, 64)
	return &syscall.Flock_t{Type: kind, Start: int64(n >> 2), Len: 1}
}
