package storage

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// macOS has no call that waits for one file system to be written out.
var syncFileSystem func(*os.File) error

func renameExclusive(from, to string) error {
	err := unix.RenamexNp(from, to, unix.RENAME_EXCL)
	if errors.Is(err, unix.ENOTSUP) {
		return linkExclusive(from, to)
	}
	return os.NewSyscallError("rename", err)
}
