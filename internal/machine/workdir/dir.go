//go:build linux

package workdir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/storage"
	"playpen/storage/tree"
)

// A Dir is the scratch folder of one run, which holds its working folder, its home, its /tmp and its logs.
// Its lock tells it from one that a killed runner left.
type Dir struct {
	dir  string
	lock io.Closer
	// work and home are within dir, unless they are a workspace's.
	// So is temp, unless the workspace is live.
	work, home, temp string
	// inputs is the signed files, and stamps how all in the working folder looked at the start.
	inputs *tree.Index
	stamps map[string]stamp
	// space has the room on the disk that each of those, and each folder, took then.
	space map[string]int64
	// unchanged holds the inputs that a workspace had already, which keep their times. It is nil outside a workspace.
	unchanged map[string]bool
	// sentBefore holds the inputs of the last run that sent a folder to the workspace.
	sentBefore map[tree.Entry]bool
	// dated is the time of all other inputs, so that none of them is newer than another.
	dated time.Time
}

func newDir(parent string) (_ *Dir, err error) {
	for range 3 { // Another process's sweep may take it before we lock it.
		d := &Dir{inputs: new(tree.Index)}
		if d.dir, err = os.MkdirTemp(parent, ""); err != nil {
			return nil, err
		}
		if d.lock, err = storage.TryLock(d.dir); err != nil {
			continue
		}
		d.useOwnFolders()
		for _, folder := range []string{d.work, d.home, d.temp} {
			err = cmp.Or(err, os.Mkdir(folder, 0o755), sandbox.Chown(folder))
		}
		if err == nil {
			return d, nil
		}
		_ = d.Remove()
	}
	return nil, err
}

func (d *Dir) useOwnFolders() { d.work, d.home, d.temp = d.Path("work"), d.Path("home"), d.Path("tmp") }

// Path returns a place in the scratch folder that no job sees.
func (d *Dir) Path(name string) string { return filepath.Join(d.dir, name) }

// Folders returns the folders that a sandbox may write.
func (d *Dir) Folders() sandbox.Folders {
	return sandbox.Folders{Work: d.work, Home: d.home, Temp: d.temp}
}

// Remove deletes the scratch folder, whatever a job has done to it. A workspace stays. It does nothing to a nil Dir.
func (d *Dir) Remove() error {
	if d == nil {
		return nil
	}
	defer d.lock.Close()
	if os.RemoveAll(d.dir) == nil {
		return nil
	}
	if err := removeStubborn(d.dir); err != nil {
		return fmt.Errorf("cannot remove %s: %w", d.dir, err)
	}
	return nil
}

// removeStubborn removes a tree whose folders are closed to their owner, or nested deeper
// than a path or the open files allow. It moves each folder to the top before emptying it.
func removeStubborn(top string) error {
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
