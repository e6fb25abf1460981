package client

import (
	"io/fs"
	"syscall"
)

func stampOf(info fs.FileInfo) stamp {
	s := info.Sys().(*syscall.Stat_t)
	return stamp{uint64(s.Dev), s.Ino, s.Size, info.ModTime().UnixNano(), s.Ctimespec.Nano()}
}

// trustStamp is false, as macOS does not say when a write through a mapping changes a stamp.
func trustStamp(string) bool { return false }
