package client

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

func stampOf(info fs.FileInfo) stamp {
	s := info.Sys().(*syscall.Stat_t)
	return stamp{s.Dev, s.Ino, s.Size, info.ModTime().UnixNano(), s.Ctim.Nano()}
}

// trustStamp makes sure that any later write to a file changes its stamp, and reports whether
// it could. A write through a mapping does so only if the page has been written out since the
// last one, and only on some file systems.
func trustStamp(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var on unix.Statfs_t
	if unix.Fstatfs(fd, &on) != nil {
		return false
	}
	switch on.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT) == nil
	}
	return false
}
