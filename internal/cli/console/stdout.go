package console

import (
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A checkedFile remembers that a write to it failed, so that the program cannot then exit with 0.
type checkedFile struct {
	file    *os.File
	failure atomic.Pointer[error]
}

func (c *checkedFile) Fd() uintptr { return c.file.Fd() }

func (c *checkedFile) Write(p []byte) (int, error) {
	n, err := c.file.Write(p)
	if err != nil {
		c.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}

// KeepsBytes reports whether f is a file, a pipe or a socket, where a program may rely on getting every byte.
func KeepsBytes(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&fs.ModeDevice == 0
}

// HasUnreadData reports whether f is a pipe or a file with something in it. It reads nothing and does not wait.
func HasUnreadData(f *os.File) bool {
	info, err := f.Stat()
	switch {
	case err != nil:
		return false
	case info.Mode().IsRegular():
		at, err := f.Seek(0, io.SeekCurrent)
		return err == nil && at < info.Size()
	case info.Mode()&fs.ModeNamedPipe != 0:
		pipe := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLIN}}
		_, err := unix.Poll(pipe, 0)
		return err == nil && pipe[0].Revents&unix.POLLIN != 0
	}
	return false
}
