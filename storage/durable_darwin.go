package storage

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// macOS has no call that waits for one file system to be written out.
var syncFileSystem func(*os.File) error

// macOS cannot make a file without a name either.
func createNameless(string, fs.FileMode) (*os.File, string) { return nil, "" }
func linkNameless(_, _ string) error                        { return errors.ErrUnsupported }

func renameExclusive(from, to string) error {
	err := unix.RenamexNp(from, to, unix.RENAME_EXCL)
	if errors.Is(err, unix.ENOTSUP) {
		return linkExclusive(from, to)
	}
	return os.NewSyscallError("rename", err)
}
