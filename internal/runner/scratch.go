//go:build linux

package runner

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/sandbox"
	"playpen/internal/sandbox/limit"
	"playpen/storage"
	"playpen/storage/tree"
)

// A scratch is the folder of one task. Its lock tells it from one that a killed runner left.
type scratch struct {
	dir  string
	lock io.Closer
	// work and home are within dir, unless they are a workspace's.
	work, home string
	// inputs is the signed files, and stamps how all in the working folder looked at the start.
	inputs *tree.Index
	stamps map[string]stamp
}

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

func (r *runner) scratchDir() string { return filepath.Join(r.Dir, "jobs") }

// hidden returns the folders that jobs must not see even if they are under /opt or /usr.
func (r *runner) hidden() []string {
	hide := append([]string{r.Dir}, r.Hide...)
	if home, err := os.UserHomeDir(); err == nil {
		hide = append(hide, home)
	}
	return hide
}

// checkMachine removes abandoned cgroups and scratch folders, and tries a sandbox.
func (r *runner) checkMachine() error {
	if err := errors.Join(storage.MakeDir(r.scratchDir()), storage.MakeDir(string(r.cache()))); err != nil {
		return err
	}
	r.machine = limit.Detect()
	if err := r.machine.Sweep(); err != nil {
		r.Logf("cannot remove an abandoned cgroup: %v", err)
	}
	left, _ := os.ReadDir(r.scratchDir())
	for _, e := range left {
		dir := filepath.Join(r.scratchDir(), e.Name())
		if lock, err := storage.TryLock(dir); err == nil {
			if err := (&scratch{dir: dir, lock: lock}).remove(); err != nil {
				r.Logf("%v", err)
			}
		}
	}
	s, err := r.newScratch()
	if err != nil {
		return err
	}
	return errors.Join(sandbox.Check(s.work), s.remove())
}

func (r *runner) newScratch() (*scratch, error) {
	s := &scratch{}
	var err error
	for range 3 { // Another process's sweep may take it before we lock it.
		if s.dir, err = os.MkdirTemp(r.scratchDir(), ""); err != nil {
			return nil, err
		}
		if s.lock, err = storage.TryLock(s.dir); err != nil {
			continue
		}
		for _, name := range []string{"work", "home", "tmp"} {
			if err == nil {
				err = os.Mkdir(s.path(name), 0o755)
			}
			if err == nil {
				err = sandbox.Lend(s.path(name))
			}
		}
		if err == nil {
			s.work, s.home = s.path("work"), s.path("home")
			return s, nil
		}
		_ = s.remove()
	}
	return nil, err
}

func (s *scratch) path(name string) string { return filepath.Join(s.dir, name) }
func (s *scratch) stdin() string           { return s.path("stdin") }

func (s *scratch) lendTo(spec *sandbox.Spec) {
	spec.Work, spec.Home, spec.Temp = s.work, s.home, s.path("tmp")
}

// handOver gives the working folder to the job's user, and notes how its files look.
func (s *scratch) handOver() error {
	s.stamps = map[string]stamp{}
	owner, _ := sandbox.Owner()
	// A write within the same tick of the clock would leave a stamp as it is. So
	// inputs are dated back, and for a workspace's own files the tick is waited out.
	const tick = 20 * time.Millisecond
	past := unix.NsecToTimespec(time.Now().Add(-2 * time.Second).UnixNano())
	var settled time.Duration
	defer func() { time.Sleep(settled) }()
	return filepath.WalkDir(s.work, func(path string, e fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, s.work+"/")
		if err != nil || len(name) > tree.MaxPathBytes || len(s.stamps) > maxVisited {
			return fs.SkipDir // An earlier job's doing, and out of the collector's reach too.
		}
		_, isInput := s.inputs.Find(name)
		if info, err := e.Info(); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != owner {
			if err := sandbox.Lend(path); err != nil {
				return err
			}
		}
		if e.IsDir() {
			return openUp(path)
		}
		if isInput {
			if err := unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{past, past}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
				return err
			}
		}
		info, err := os.Lstat(path)
		if err != nil {
			return err
		}
		if s.stamps[name] = stampOf(info); !isInput {
			if age := time.Since(info.ModTime()); age >= 0 {
				settled = max(settled, tick-age)
			}
		}
		return nil
	})
}

func (s *scratch) remove() error {
	defer s.lock.Close()
	if os.RemoveAll(s.dir) == nil {
		return nil
	}
	if err := dismantle(s.dir); err != nil {
		return fmt.Errorf("cannot remove %s: %w", s.dir, err)
	}
	return nil
}

// dismantle removes a tree whose folders are closed to their owner, or nested deeper
// than a path or the open files allow. It moves each folder to the top before emptying it.
func dismantle(top string) error {
	pile, err := os.MkdirTemp(top, "")
	if err != nil {
		return err
	}
	for pending, moved := []string{top}, 0; len(pending) > 0; pending = pending[1:] {
		entries, err := os.ReadDir(pending[0])
		if err != nil {
			return err
		}
		for _, e := range entries {
			if from := filepath.Join(pending[0], e.Name()); e.IsDir() && from != pile {
				moved++
				to := filepath.Join(pile, strconv.Itoa(moved))
				if err := errors.Join(os.Chmod(from, 0o700), os.Rename(from, to)); err != nil {
					return err
				}
				pending = append(pending, to)
			}
		}
	}
	return os.RemoveAll(top)
}
