//go:build linux

package workdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"playpen/storage"
	"playpen/storage/tree"
)

// ErrWorkspaceGone says that a workspace in which earlier runs started is not on this machine.
var ErrWorkspaceGone = errors.New("it no longer has the workspace")

// enter moves the job's verified files into the workspace, over any of the same
// names, and makes its folders the job's. Only its first run may create it.
func (d *Dir) enter(dir string, first bool) error {
	work, home := filepath.Join(dir, "work"), filepath.Join(dir, "home")
	d.unchanged = map[string]bool{}
	if _, err := os.Stat(work); errors.Is(err, fs.ErrNotExist) {
		if !first {
			return ErrWorkspaceGone
		}
		err := errors.Join(os.RemoveAll(dir), storage.MakeDir(dir), os.Rename(d.home, home), os.Rename(d.work, work))
		if err != nil {
			return err
		}
	} else if err := d.merge(".", work); err != nil {
		return fmt.Errorf("cannot add the files to the workspace: %w", err)
	}
	d.work, d.home = work, home
	d.RememberSent(d)
	return nil
}

// RememberSent reads what the last folder held that was sent to the workspace which in has entered, and stores what
// this one does. Losing the list only costs a tie between the times of two inputs.
// A single script has nothing to tie with.
func (d *Dir) RememberSent(in *Dir) {
	file, now := filepath.Join(filepath.Dir(in.work), "sent.json"), d.inputs.Entries()
	if len(now) < 2 || len(d.unchanged) == len(now) {
		return
	}
	var before []tree.Entry
	data, _ := storage.ReadFile(file, tree.MaxIndexSize)
	_ = json.Unmarshal(data, &before)
	d.sentBefore = map[tree.Entry]bool{}
	for _, e := range before {
		d.sentBefore[e] = true
	}
	data, _ = json.Marshal(now)
	_ = os.WriteFile(file, data, 0o600)
}

// merge moves the inputs in the folder dir to their places under work. It follows no link there, because
// earlier jobs made what is there. None of them is running now.
func (d *Dir) merge(dir, work string) error {
	entries, err := os.ReadDir(filepath.Join(d.work, dir))
	if err := errors.Join(err, makeAccessible(filepath.Join(work, dir))); err != nil {
		return err
	}
	for _, e := range entries {
		name := filepath.Join(dir, e.Name())
		source, dest := filepath.Join(d.work, name), filepath.Join(work, name)
		input, _ := d.inputs.Find(name)
		there, err := os.Lstat(dest)
		switch {
		case err != nil:
			err = os.Rename(source, dest)
		case there.IsDir() && e.IsDir():
			err = d.merge(name, work)
		case there.IsDir() || e.IsDir():
			if os.Remove(dest) != nil {
				return fmt.Errorf("%s is a folder there that holds files; give the file another name", e.Name())
			}
			err = os.Rename(source, dest)
		case isSame(input, dest, there):
			d.unchanged[name] = true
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
	newSecond := old.ModTime().Truncate(time.Second).Add(time.Second)
	wait := time.Until(newSecond)
	if input.Content.Size == old.Size() && wait <= time.Second && !strings.HasPrefix(old.Name(), ".") {
		time.Sleep(wait)
		awaitFileClock(newSecond) // The clock that dates files runs a little behind.
	}
}

// makeAccessible lets its owner use a folder that a job has closed. It leaves anything else alone.
func makeAccessible(path string) error {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() || info.Mode()&0o700 == 0o700 {
		return err
	}
	return os.Chmod(path, info.Mode()|0o700)
}
