package storage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

var syncFileSystem = func(f *os.File) error {
	return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd())))
}

// createNameless returns a file that can later be linked at path, and a path that leads
// to it. It returns nil where that cannot be done.
func createNameless(path string, perm fs.FileMode) (*os.File, string) {
	fd, err := unix.Open(filepath.Dir(path), unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, uint32(perm.Perm()))
	if err != nil {
		return nil, ""
	}
	f, through := os.NewFile(uintptr(fd), path), "/proc/self/fd/"+strconv.Itoa(fd)
	if unix.Access(through, unix.F_OK) != nil {
		f.Close()
		return nil, ""
	}
	return f, through
}

func linkNameless(through, to string) error {
	return unix.Linkat(unix.AT_FDCWD, through, unix.AT_FDCWD, to, unix.AT_SYMLINK_FOLLOW)
}

func renameExclusive(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		return linkExclusive(from, to)
	}
	return os.NewSyscallError("rename", err)
}
