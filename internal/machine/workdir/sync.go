//go:build linux

package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"syscall"

	"playpen/internal/machine/sandbox"
	"playpen/storage/tree"
)

// Sync makes in a sandbox the changes that lead from base to d's inputs. If the sandbox has changes of its own
// to any of those paths, it writes nothing and returns the paths. It can be run again after a failure.
func (d *Dir) Sync(ctx context.Context, box *sandbox.Sandbox, base *tree.Index) (bothChanged []string, _ error) {
	changes := tree.Compare(base, d.inputs)
	err := inWork(box, func(work *os.Root) error {
		for _, c := range changes {
			there, err := lookAt(work, c, base, d.inputs)
			if err != nil {
				return fmt.Errorf("cannot read %s: %w", c.Path, Reason(err))
			}
			if there != c.Old && there != c.New {
				bothChanged = append(bothChanged, c.Path)
			}
		}
		if len(bothChanged) > 0 {
			return nil
		}
		return removeDeleted(work, changes)
	})
	if err != nil || len(bothChanged) > 0 {
		return bothChanged, err
	}
	var wanted []tree.Entry
	for _, e := range d.inputs.Entries() {
		if old, _ := base.Find(e.Path); e != old {
			wanted = append(wanted, e)
		}
	}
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

// lookAt returns what is at a change's path. A folder is as good as nothing, if one of the two trees has it too.
func lookAt(work *os.Root, c tree.Change, base, inputs *tree.Index) (tree.Entry, error) {
	dir, name := path.Split(c.Path)
	folder, err := work.OpenRoot(dir + ".")
	var info fs.FileInfo
	if err == nil {
		defer folder.Close()
		info, err = folder.Lstat(name)
	}
	switch {
	case isAbsent(err):
		return tree.Entry{}, nil
	case err != nil:
		return tree.Entry{}, err
	case info.IsDir() && len(base.Below(c.Path))+len(inputs.Below(c.Path)) == 0:
		return tree.Entry{Kind: tree.Folder}, nil
	}
	return describe(found{info, folder, c.Path}, c.Old, c.New)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// removeDeleted also removes the folders that become empty, as git does.
func removeDeleted(work *os.Root, changes []tree.Change) error {
	isFolder := func(name string) bool {
		info, err := work.Lstat(name)
		return err == nil && info.IsDir()
	}
	for _, c := range changes {
		if c.New.Exists() || isFolder(c.Path) {
			continue
		}
		if err := work.Remove(c.Path); err != nil && !isAbsent(err) {
			return fmt.Errorf("cannot remove %s: %w", c.Path, Reason(err))
		}
		for dir := path.Dir(c.Path); dir != "." && isFolder(dir) && work.Remove(dir) == nil; {
			dir = path.Dir(dir)
		}
	}
	return nil
}
