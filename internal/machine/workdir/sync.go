//go:build linux

package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/storage/tree"
)

// Sync makes in a sandbox the changes that lead from a baseline to d's inputs. If the sandbox has changes of its own
// that are in their way, it writes nothing and returns the paths. It can be run again after a failure.
func (d *Dir) Sync(ctx context.Context, box *sandbox.Sandbox, from job.Baseline) (bothChanged []string, _ error) {
	changes, err := from.ChangesTo(d.inputs)
	if err != nil {
		return nil, err
	}
	isDeleted := map[string]bool{}
	var wanted []tree.Entry
	for _, c := range changes {
		if isDeleted[c.Path] = !c.New.Exists(); c.New.Exists() {
			wanted = append(wanted, c.New)
		}
	}
	err = inWork(box, func(work *os.Root) error {
		for _, c := range changes {
			fits, err := changeFits(work, c, isDeleted)
			if err != nil {
				return fmt.Errorf("cannot read %s: %w", c.Path, Reason(err))
			}
			if !fits {
				bothChanged = append(bothChanged, c.Path)
			}
		}
		if len(bothChanged) > 0 {
			return nil
		}
		return makeRoom(work, changes)
	})
	if err != nil || len(bothChanged) > 0 {
		return bothChanged, err
	}
	for _, e := range d.inputs.Entries() {
		if e.Kind == tree.Folder && len(from.Entries) == 0 { // Scripts expect an empty folder to be there at first.
			wanted = append(wanted, e)
		}
	}
	defer d.awaitInputs()
	return nil, d.put(ctx, box, wanted, func(name string) string { return name })
}

func inWork(box *sandbox.Sandbox, do func(*os.Root) error) error {
	return box.WithAccess(func(a sandbox.Access) error {
		work, err := a.OpenFolder(".")
		if err != nil {
			return err
		}
		defer work.Close()
		return do(work)
	})
}

// changeFits reports whether a change can be made, or has been, without the loss of anything that the job has made.
func changeFits(work *os.Root, c tree.Change, isDeleted map[string]bool) (bool, error) {
	for dir := path.Dir(c.Path); dir != "."; dir = path.Dir(dir) {
		if info, err := work.Lstat(dir); err == nil && !info.IsDir() {
			return isDeleted[dir] || !c.New.Exists(), nil
		}
	}
	dir, name := path.Split(c.Path)
	folder, err := work.OpenRoot(dir + ".")
	var info fs.FileInfo
	if err == nil {
		defer folder.Close()
		info, err = folder.Lstat(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return !c.Old.Exists() || !c.New.Exists(), nil
	case err != nil:
		return false, err
	case info.IsDir():
		return !c.New.Exists() || !c.Old.Exists() && holdsOnly(work, c.Path, isDeleted), nil
	}
	there, err := describe(found{info, folder, c.Path}, c.Old, c.New)
	return there == c.Old || there == c.New, err
}

// holdsOnly reports whether a folder has no files but those that are listed.
func holdsOnly(work *os.Root, dir string, listed map[string]bool) bool {
	folder, err := work.OpenRoot(dir + "/.")
	if err != nil {
		return false
	}
	defer folder.Close()
	only := true
	w := walker{withTools: true, tooDeep: func(found) { only = false }, skip: func(string, error) { only = false }}
	w.visit = func(f found) { only = only && listed[f.path] }
	w.walk(folder, dir)
	return only
}

// makeRoom removes the deleted files, the folders that they leave empty, and any folder that a file is to replace.
func makeRoom(work *os.Root, changes []tree.Change) error {
	isFolder := func(name string) bool {
		info, err := work.Lstat(name)
		return err == nil && info.IsDir()
	}
	for _, c := range changes {
		if c.New.Exists() != isFolder(c.Path) || !isFolder(path.Dir(c.Path)) {
			continue
		}
		if err := work.RemoveAll(c.Path); err != nil {
			return fmt.Errorf("cannot remove %s: %w", c.Path, Reason(err))
		}
		for dir := path.Dir(c.Path); dir != "." && isFolder(dir) && work.Remove(dir) == nil; {
			dir = path.Dir(dir)
		}
	}
	return nil
}
