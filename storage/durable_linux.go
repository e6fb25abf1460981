package storage

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var syncFileSystem = func(f *os.File) error {
	return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd())))
}

func renameExclusive(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		return linkExclusive(from, to)
	}
	return os.NewSyscallError("rename", err)
}
