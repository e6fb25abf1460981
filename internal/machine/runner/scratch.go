//go:build linux

package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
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
	// unchanged holds the inputs that a workspace had already, which keep their times. It is nil outside a workspace.
	unchanged map[string]bool
	// dated is the time of all other inputs, so that none of them is newer than another.
	dated time.Time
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
	if err := errors.Join(storage.MakeDir(r.scratchDir()), storage.MakeDir(r.spareDir()), storage.MakeDir(string(r.cache()))); err != nil {
		return err
	}
	r.makeRoom(leastRoom)
	r.machine = limit.Detect()
	if err := r.machine.Sweep(); err != nil {
		r.Logf("cannot remove an abandoned cgroup: %v", err)
	}
	r.sweep(r.scratchDir())
	r.sweep(r.spareDir())
	s, err := r.newScratch()
	if err != nil {
		return err
	}
	return errors.Join(sandbox.Check(s.work), s.remove())
}

func (r *runner) sweep(parent string) {
	left, _ := os.ReadDir(parent)
	for _, e := range left {
		dir := filepath.Join(parent, e.Name())
		if lock, err := storage.TryLock(dir); err == nil {
			if err := (&scratch{dir: dir, lock: lock}).remove(); err != nil {
				r.Logf("%v", err)
			}
		}
	}
}

func (r *runner) newScratch() (*scratch, error) { return newScratchIn(r.scratchDir()) }

func newScratchIn(parent string) (*scratch, error) {
	s := &scratch{}
	var err error
	for range 3 { // Another process's sweep may take it before we lock it.
		if s.dir, err = os.MkdirTemp(parent, ""); err != nil {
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

// moveTo moves a scratch folder, which a sandbox that has it mounted does not notice.
func (s *scratch) moveTo(parent string) error {
	to := filepath.Join(parent, filepath.Base(s.dir))
	if err := os.Rename(s.dir, to); err != nil {
		return err
	}
	s.dir = to
	s.work, s.home = s.path("work"), s.path("home")
	return nil
}

func (s *scratch) path(name string) string { return filepath.Join(s.dir, name) }
func (s *scratch) stdin() string           { return s.path("stdin") }

func (s *scratch) lendTo(spec *sandbox.Spec) {
	spec.Work, spec.Home, spec.Temp = s.work, s.home, s.path("tmp")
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
