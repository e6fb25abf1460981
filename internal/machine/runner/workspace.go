//go:build linux

package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/tree"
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
	s.unchanged = map[string]bool{}
	if _, err := os.Stat(work); errors.Is(err, fs.ErrNotExist) {
		if !first {
			return errWorkspaceGone
		}
		if err := errors.Join(os.RemoveAll(dir), storage.MakeDir(dir), os.Rename(s.home, home), os.Rename(s.work, work)); err != nil {
			return err
		}
	} else if err := s.merge(".", work); err != nil {
		return fmt.Errorf("cannot add the files to the workspace: %w", err)
	}
	s.work, s.home = work, home
	return nil
}

// merge moves the inputs in the folder dir to their places under work. It follows no link there, because
// earlier jobs made what is there. None of them is running now.
func (s *scratch) merge(dir, work string) error {
	entries, err := os.ReadDir(filepath.Join(s.work, dir))
	if err := errors.Join(err, openUp(filepath.Join(work, dir))); err != nil {
		return err
	}
	for _, e := range entries {
		name := filepath.Join(dir, e.Name())
		source, dest := filepath.Join(s.work, name), filepath.Join(work, name)
		input, _ := s.inputs.Find(name)
		there, err := os.Lstat(dest)
		switch {
		case err != nil:
			err = os.Rename(source, dest)
		case there.IsDir() && e.IsDir():
			err = s.merge(name, work)
		case there.IsDir() || e.IsDir():
			if os.Remove(dest) != nil {
				return fmt.Errorf("%s is a folder there that holds files; give the file another name", e.Name())
			}
			err = os.Rename(source, dest)
		case isSame(input, dest, there):
			s.unchanged[name] = true
			err = copyMode(e, dest, there)
		default:
			awaitNewSecond(input, there)
			err = os.Rename(source, dest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isSame reports whether the file or link at path already has the input's content.
func isSame(input tree.Entry, path string, there fs.FileInfo) bool {
	if input.Kind == tree.Link {
		target, _ := os.Readlink(path)
		return target == input.Target
	}
	return there.Mode().IsRegular() && there.Size() == input.Content.Size && holds(path, input.Content)
}

// copyMode gives an unchanged file the permissions of the input that it stands for.
func copyMode(input fs.DirEntry, path string, there fs.FileInfo) error {
	info, err := input.Info()
	if err != nil || info.Mode() == there.Mode() {
		return err
	}
	return os.Chmod(path, info.Mode())
}

// awaitNewSecond keeps an edit from having both the size and the whole second of the file that it replaces, since
// Python's bytecode cache goes by those two alone. Agents' blocks have hidden names, and are never imported.
func awaitNewSecond(input tree.Entry, old fs.FileInfo) {
	wait := time.Until(old.ModTime().Truncate(time.Second).Add(time.Second))
	if input.Content.Size == old.Size() && wait <= time.Second && !strings.HasPrefix(old.Name(), ".") {
		time.Sleep(wait)
	}
}

// openUp lets its owner use a folder that a job has closed. It leaves anything else alone.
func openUp(path string) error {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode()&0o700 == 0o700 {
		return err
	}
	return os.Chmod(path, info.Mode()|0o700)
}
