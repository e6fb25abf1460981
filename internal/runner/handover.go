//go:build linux

package runner

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/sandbox"
	"playpen/storage/tree"
)

// A stamp changes whenever its file does.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed syscall.Timespec
}

func stampOf(info fs.FileInfo) stamp {
	s := info.Sys().(*syscall.Stat_t)
	return stamp{s.Ino, s.Size, s.Mtim, s.Ctim}
}

// handOver gives the working folder to the job's user, and notes how its files look.
func (s *scratch) handOver() error {
	s.stamps, s.dated = map[string]stamp{}, time.Now().Add(-2*time.Second)
	var settled time.Duration
	defer func() { time.Sleep(settled) }()
	return filepath.WalkDir(s.work, func(path string, e fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path[len(s.work):], "/")
		if err != nil || len(name) > tree.MaxPathBytes || len(s.stamps) > maxVisited {
			return fs.SkipDir // An earlier job's doing, and out of the collector's reach too.
		}
		wait, err := s.give(name, e)
		settled = max(settled, wait)
		return err
	})
}

// give hands over one file or folder, and returns how long the job must wait. A write within
// the same tick of the clock would leave a stamp as it is. So inputs are dated back,
// and for a workspace's own files the tick is waited out.
func (s *scratch) give(name string, e fs.DirEntry) (wait time.Duration, _ error) {
	const tick = 20 * time.Millisecond
	path := filepath.Join(s.work, name)
	owner, _ := sandbox.Owner()
	if info, err := e.Info(); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		if err := sandbox.Lend(path); err != nil {
			return 0, err
		}
	}
	if e.IsDir() {
		return 0, openUp(path)
	}
	_, isInput := s.inputs.Find(name)
	if past := unix.NsecToTimespec(s.dated.UnixNano()); isInput {
		if err := unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{past, past}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return 0, err
		}
	}
	info, err := os.Lstat(path)
	if err != nil {
		return 0, err
	}
	s.stamps[name] = stampOf(info)
	if age := time.Since(info.ModTime()); !isInput && age >= 0 {
		wait = tick - age
	}
	return wait, nil
}
