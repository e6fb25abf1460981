//go:build linux

package workdir

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/storage/tree"
)

// A stamp changes whenever its file does.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed syscall.Timespec
}

func stampOf(info fs.FileInfo) stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp{stat.Ino, stat.Size, stat.Mtim, stat.Ctim}
}

func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}

// HandOver gives the working folder to the job's user, dates the new inputs, and notes how all files look.
// The globs are those of the outputs to collect.
func (d *Dir) HandOver(globs []string) error {
	d.stamps, d.space = map[string]stamp{}, map[string]int64{}
	var fresh []string
	var newest time.Time
	err := filepath.WalkDir(d.work, func(path string, e fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path[len(d.work):], "/")
		if err != nil || len(name) > tree.MaxPathBytes || len(d.stamps) > maxVisited {
			// Skip what an earlier job made unreadable or too deep. Output collection skips it too.
			return fs.SkipDir
		}
		_, isInput := d.inputs.Find(name)
		holdsInput := name == "" || isInput || len(d.inputs.Below(name)) > 0
		has := func(sibling string) bool {
			_, err := os.Lstat(filepath.Join(filepath.Dir(path), sibling))
			return err == nil
		}
		if e.IsDir() && !holdsInput && belongsToTool(name, true, globs, has) {
			return fs.SkipDir
		}
		if isInput && !e.IsDir() && !d.unchanged[name] {
			fresh = append(fresh, name)
			return nil
		}
		info, err := d.chown(name)
		if err == nil && changeTime(info).After(newest) {
			newest = changeTime(info)
		}
		return err
	})
	if err != nil {
		return err
	}
	d.dated = d.inputTime(newest)
	for _, name := range fresh {
		if err := d.give(name); err != nil {
			return err
		}
	}
	awaitFileClock(d.dated)
	return nil
}

// Space returns the room on the disk that the working folder takes until its job starts.
// It returns 0 for a workspace, since HandOver may have passed over some of that.
func (d *Dir) Space() (bytes int64) {
	if d.unchanged != nil {
		return 0
	}
	for _, size := range d.space {
		bytes += size
	}
	return bytes - d.space[""] // The folder itself is not charged for.
}

// inputTime returns the time to give the new inputs. The newest file that was there before has the time newest.
func (d *Dir) inputTime(newest time.Time) time.Time {
	now := time.Now()
	switch {
	case d.unchanged == nil:
		// Nothing was made before in a scratch folder, and with a time in the past the job need not wait.
		return now.Add(-2 * time.Second)
	case newest.After(now): // The clock has been set back.
		return newest.Add(time.Millisecond)
	}
	return now
}

// fileClock reads the coarse clock that dates files.
func fileClock() time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // Every kernel that a runner supports has it.
	return time.Unix(now.Unix())
}

// awaitFileClock waits until the fileClock has passed t. What the job then writes is newer than
// its inputs, and changes its file's stamp. It does not wait for a clock that has been set back.
func awaitFileClock(t time.Time) {
	for range 20 {
		if fileClock().After(t) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// dateOf returns the time for a new input. The user's own stale build product may come with every send,
// and must not look as new as a real edit.
func (d *Dir) dateOf(input tree.Entry) time.Time {
	if d.sentBefore[input] {
		return d.dated.Add(-time.Microsecond)
	}
	return d.dated
}

// give dates an input, or a folder of inputs, and hands it over.
func (d *Dir) give(name string) error {
	input, _ := d.inputs.Find(name)
	date := unix.NsecToTimespec(d.dateOf(input).UnixNano())
	times := []unix.Timespec{date, date}
	err := unix.UtimesNanoAt(unix.AT_FDCWD, filepath.Join(d.work, name), times, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		_, err = d.chown(name)
	}
	return err
}

// chown makes the job's user the owner of one file or folder, and notes how a file then looks.
func (d *Dir) chown(name string) (fs.FileInfo, error) {
	path := filepath.Join(d.work, name)
	owner, _ := sandbox.Owner()
	info, err := os.Lstat(path)
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != owner {
		if err = sandbox.Chown(path); err == nil {
			info, err = os.Lstat(path)
		}
	}
	if err != nil {
		return nil, err
	}
	d.space[name] = limit.Charge(info.Sys().(*syscall.Stat_t).Blocks)
	if info.IsDir() {
		return info, makeAccessible(path)
	}
	d.stamps[name] = stampOf(info)
	return info, nil
}
