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

	"playpen/internal/machine/sandbox"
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

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// handOver gives the working folder to the job's user, dates the new inputs, and notes how all files look.
// The globs are those of the outputs to collect.
func (s *scratch) handOver(globs []string) error {
	s.stamps = map[string]stamp{}
	var fresh []string
	var newest time.Time
	err := filepath.WalkDir(s.work, func(path string, e fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path[len(s.work):], "/")
		if err != nil || len(name) > tree.MaxPathBytes || len(s.stamps) > maxVisited {
			// Skip what an earlier job made unreadable or too deep. Output collection skips it too.
			return fs.SkipDir
		}
		_, isInput := s.inputs.Find(name)
		holdsInput := name == "" || isInput || len(s.inputs.Below(name)) > 0
		if !holdsInput && isToolFolder(s.work, name, e, globs) {
			return fs.SkipDir
		}
		if isInput && !e.IsDir() && !s.unchanged[name] {
			fresh = append(fresh, name)
			return nil
		}
		info, err := s.lend(name)
		if err == nil && changeTime(info).After(newest) {
			newest = changeTime(info)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.dated = s.inputTime(newest)
	for _, name := range fresh {
		if err := s.give(name); err != nil {
			return err
		}
	}
	awaitFileClock(s.dated)
	return nil
}

// inputTime returns the time to give the new inputs. The newest file that was there before has the time newest.
func (s *scratch) inputTime(newest time.Time) time.Time {
	now := time.Now()
	switch {
	case s.unchanged == nil:
		// Nothing was made before in a scratch folder, and with a time in the past the job need not wait.
		return now.Add(-2 * time.Second)
	case newest.After(now): // The clock has been set back.
		return newest.Add(time.Millisecond)
	}
	return now
}

// awaitFileClock waits until the coarse clock that dates files has passed t. What the job then writes is newer than
// its inputs, and changes its file's stamp. It does not wait for a clock that has been set back.
func awaitFileClock(t time.Time) {
	for range 20 {
		var now unix.Timespec
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) != nil || time.Unix(now.Unix()).After(t) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// give dates an input, or a folder of inputs, and hands it over.
func (s *scratch) give(name string) error {
	date := unix.NsecToTimespec(s.dated.UnixNano())
	err := unix.UtimesNanoAt(unix.AT_FDCWD, filepath.Join(s.work, name), []unix.Timespec{date, date}, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		_, err = s.lend(name)
	}
	return err
}

// lend makes the job's user the owner of one file or folder, and notes how a file then looks.
func (s *scratch) lend(name string) (fs.FileInfo, error) {
	path := filepath.Join(s.work, name)
	owner, _ := sandbox.Owner()
	info, err := os.Lstat(path)
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		if err = sandbox.Lend(path); err == nil {
			info, err = os.Lstat(path)
		}
	}
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return info, openUp(path)
	}
	s.stamps[name] = stampOf(info)
	return info, nil
}
