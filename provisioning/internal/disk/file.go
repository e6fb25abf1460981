package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// OfFile makes a Disk of a regular file that only the caller can reach.
func OfFile(f *os.File, size int64) *Disk { return &Disk{f: f, Size: size} }

// OpenTarget is Open for writing, except that a missing or empty file becomes size
// bytes of zeros. In that case undo is not nil, and puts things back as they were.
func OpenTarget(path string, size int64) (d *Disk, undo func(), err error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := create(path); err != nil {
			return nil, nil, err
		}
		undo = func() { _ = os.Remove(path) }
	}
	d, err = Open(path, true)
	if err == nil && d.Size == 0 && d.SectorSize == 0 {
		if undo == nil {
			undo = func() { _ = os.Truncate(path, 0) }
		}
		d.Size = size
		if err = d.f.Truncate(size); err != nil {
			d.Close()
		}
	}
	if err != nil && undo != nil {
		undo()
	}
	return d, undo, err
}

func create(path string) error {
	// A mistyped device must not become a large file in memory.
	if abs, _ := filepath.Abs(path); strings.HasPrefix(abs, "/dev/") && !strings.HasPrefix(abs, "/dev/shm/") {
		return fmt.Errorf("there is no device %s; `lsblk` lists the disks", path)
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w; check the path", err)
	}
	f.Close()
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func openFile(path string, flags int) (*Disk, error) {
	f, err := os.OpenFile(path, flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = notDisk(path)
	default:
		if err = lock(f, flags); err == nil {
			err = checkNoLoop(path, info)
		}
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return OfFile(f, info.Size()), nil
}

// lock respects both kinds of file lock: Playpen takes one, and QEMU the other.
func lock(f *os.File, flags int) error {
	how := unix.LOCK_SH
	if flags&os.O_RDWR != 0 {
		how = unix.LOCK_EX
	}
	other := unix.Flock_t{Type: unix.F_WRLCK}
	err := unix.FcntlFlock(f.Fd(), unix.F_GETLK, &other)
	if err == nil && other.Type == unix.F_UNLCK {
		if err = unix.Flock(int(f.Fd()), how|unix.LOCK_NB); err == nil {
			return nil
		}
	}
	if err == nil || errors.Is(err, unix.EWOULDBLOCK) {
		return fmt.Errorf("%s is in use by another program, such as a virtual machine; stop that first", f.Name())
	}
	return fmt.Errorf("cannot tell whether %s is in use (%w); keep it on a file system that has locks", f.Name(), err)
}
