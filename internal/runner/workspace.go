//go:build linux

package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"playpen/internal/job"
	"playpen/storage"
)

var errWorkspaceGone = errors.New("it no longer has the workspace")

func (r *runner) workspaceDir() string { return filepath.Join(r.Dir, "workspaces") }

// hold waits until no other task is in the workspace. A run that the host has given
// up as lost may still be.
func (t *task) hold(w job.Workspace) error {
	for {
		t.mu.Lock()
		released := t.held[w.ID]
		if released == nil {
			t.held[w.ID], t.holds = make(chan struct{}), w.ID
		}
		t.mu.Unlock()
		if released == nil {
			return nil
		}
		select {
		case <-released:
		case <-t.ctx.Done():
			return t.ctx.Err()
		}
	}
}

// letGo undoes hold. runner.mu must be held.
func (t *task) letGo() {
	if t.holds != "" {
		close(t.held[t.holds])
		delete(t.held, t.holds)
		t.pruneWorkspaces()
	}
}

// pruneWorkspaces destroys those that the host no longer lists. runner.mu must be held.
func (r *runner) pruneWorkspaces() {
	entries, _ := os.ReadDir(r.workspaceDir())
	for _, e := range entries {
		if r.keep == nil || slices.Contains(r.keep.IDs, e.Name()) || r.held[e.Name()] != nil {
			continue
		}
		// Out of its place at once, and among what the next start sweeps up.
		s, err := r.newScratch()
		if err == nil {
			err = os.Rename(filepath.Join(r.workspaceDir(), e.Name()), s.path("workspace"))
			go func() { _ = s.remove() }()
		}
		if err != nil {
			r.Logf("cannot remove a workspace: %v", err)
		}
	}
}

// enter moves the job's verified files into the workspace, over any of the same
// names, and makes its folders the job's. Only its first run may create it.
func (s *scratch) enter(dir string, first bool) error {
	work, home := filepath.Join(dir, "work"), filepath.Join(dir, "home")
	if _, err := os.Stat(work); errors.Is(err, fs.ErrNotExist) {
		if !first {
			return errWorkspaceGone
		}
		if err := errors.Join(os.RemoveAll(dir), storage.MakeDir(dir), os.Rename(s.home, home), os.Rename(s.work, work)); err != nil {
			return err
		}
	} else if err := merge(s.work, work); err != nil {
		return fmt.Errorf("cannot add the files to the workspace: %w", err)
	}
	s.work, s.home = work, home
	return nil
}

// merge follows no link in to: earlier jobs made what is there. None is running now.
func merge(from, to string) error {
	entries, err := os.ReadDir(from)
	if err := errors.Join(err, openUp(to)); err != nil {
		return err
	}
	for _, e := range entries {
		source, dest := filepath.Join(from, e.Name()), filepath.Join(to, e.Name())
		there, err := os.Lstat(dest)
		switch {
		case err == nil && there.IsDir() && e.IsDir():
			err = merge(source, dest)
		case err == nil && (there.IsDir() || e.IsDir()):
			if os.Remove(dest) != nil {
				return fmt.Errorf("%s is a folder there that holds files; give the file another name", e.Name())
			}
			err = os.Rename(source, dest)
		default:
			err = os.Rename(source, dest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// openUp lets its owner use a folder that a job has closed. It leaves anything else alone.
func openUp(path string) error {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode()&0o700 == 0o700 {
		return err
	}
	return os.Chmod(path, info.Mode()|0o700)
}
