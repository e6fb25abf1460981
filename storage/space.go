package storage

import (
	"io/fs"
	"strings"
	"syscall"
	"time"
)

// FreeSpace returns how many bytes an ordinary user may still write on the file system of path.
func FreeSpace(path string) (int64, error) {
	var s syscall.Statfs_t
	if err := syscall.Statfs(path, &s); err != nil {
		return 0, &fs.PathError{Op: "measure the free space of", Path: path, Err: err}
	}
	return int64(s.Bavail * uint64(s.Bsize)), nil
}

// IsDraft reports whether a file's name is that of a Draft. A killed process leaves its drafts behind.
func IsDraft(name string) bool { return strings.HasPrefix(name, ".draft-") }

// IsAbandonedDraft reports whether a file is a Draft that nobody has written to for an hour.
func IsAbandonedDraft(info fs.FileInfo) bool {
	return IsDraft(info.Name()) && info.Mode().IsRegular() && time.Since(info.ModTime()) > time.Hour
}
