package storage

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"
)

// A Draft is a file that is fully written but not yet under its name.
type Draft struct {
	// Replace lets the draft take the place of a file of that name. Without it,
	// publishing over one fails with fs.ErrExist, with no window for a race.
	Replace bool

	path, temp string
	// nameless is the file while it is in no folder. Then temp leads to it through /proc.
	nameless *os.File
}

// NewDraft has write fill a temporary file beside path. If that fails, nothing is left;
// on most of Linux's file systems, not even if the process is killed.
func NewDraft(path string, perm fs.FileMode, write func(io.Writer) error) (*Draft, error) {
	d := &Draft{path: path}
	d.nameless, d.temp = createNameless(path, perm)
	if d.nameless != nil {
		if err := write(d.nameless); err != nil {
			d.Discard()
			return nil, err
		}
		return d, nil
	}
	d.temp = draftName(path)
	f, err := os.OpenFile(d.temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	err = write(f)
	if err := cmp.Or(err, f.Close()); err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

// NewDraftFrom is NewDraft for the rest of r.
func NewDraftFrom(path string, perm fs.FileMode, r io.Reader) (*Draft, error) {
	return NewDraft(path, perm, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

func draftName(path string) string { return filepath.Join(filepath.Dir(path), ".draft-"+rand.Text()) }

// Discard removes the draft, unless it has been published.
func (d *Draft) Discard() {
	if d.nameless != nil {
		d.nameless.Close()
	} else if d.temp != "" {
		_ = os.Remove(d.temp)
	}
	d.nameless, d.temp = nil, ""
}

// setAside gives a nameless draft a temporary name, so that it need not stay open.
func (d *Draft) setAside() error {
	if d.nameless == nil {
		return nil
	}
	name := draftName(d.path)
	if err := linkNameless(d.temp, name); err != nil {
		return &fs.PathError{Op: "create", Path: d.path, Err: err}
	}
	d.Discard()
	d.temp = name
	return nil
}

// Publish gives the draft its name in one step, but does not sync. It suits
// files that can be had again; others go through Commit.
func (d *Draft) Publish() error {
	defer d.Discard()
	if d.nameless != nil {
		if linkNameless(d.temp, d.path) == nil {
			return nil
		}
		if err := d.setAside(); err != nil {
			return err
		}
	}
	rename := renameExclusive
	if d.Replace {
		rename = os.Rename
	}
	if err := rename(d.temp, d.path); err != nil {
		return &fs.PathError{Op: "create", Path: d.path, Err: errors.Unwrap(err)}
	}
	d.temp = ""
	return nil
}

// linkExclusive serves file systems that have no exclusive rename.
func linkExclusive(from, to string) error {
	if err := os.Link(from, to); err != nil {
		return err
	}
	return os.Remove(from)
}

// Commit syncs the drafts, publishes them in order, and syncs their folders. When
// it returns nil, all survive a power cut; before that, each is whole or absent.
// The drafts must be on one file system.
func Commit(drafts ...*Draft) error {
	var temps []string
	linked := map[string]bool{}
	for _, d := range drafts {
		defer d.Discard()
		temps = append(temps, d.temp)
		linked[filepath.Dir(d.path)] = true
		if d.nameless != nil {
			linked[d.path] = true // Linking changes the file's own link count, which must be synced too.
		}
	}
	if err := syncPaths(temps...); err != nil {
		return err
	}
	for _, d := range drafts {
		if err := d.Publish(); err != nil {
			return err
		}
	}
	return syncPaths(slices.Collect(maps.Keys(linked))...)
}

// WriteFile durably puts data at path, in place of any file there.
func WriteFile(path string, data []byte, perm fs.FileMode) error {
	return commitBytes(path, data, perm, true)
}

// CreateFile durably puts data at path, or fails with fs.ErrExist.
func CreateFile(path string, data []byte, perm fs.FileMode) error {
	return commitBytes(path, data, perm, false)
}

func commitBytes(path string, data []byte, perm fs.FileMode, replace bool) error {
	d, err := NewDraftFrom(path, perm, bytes.NewReader(data))
	if err != nil {
		return err
	}
	d.Replace = replace
	return Commit(d)
}

// MakeDir durably creates dir and its parents, readable by their owner alone.
func MakeDir(dir string) error {
	parent := filepath.Dir(dir)
	err := os.Mkdir(dir, 0o700)
	if errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = MakeDir(parent); err == nil {
			err = os.Mkdir(dir, 0o700)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return syncPaths(parent)
}

// Remove durably removes a file or an empty folder.
func Remove(path string) error {
	if err := os.Remove(path); err != nil {
		return err
	}
	// Another process may have removed the folder since, and then it is its parent that has changed.
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if err := syncPaths(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
			return err
		}
	}
}

// syncPaths syncs side by side, so that the journal can commit them together.
func syncPaths(paths ...string) error {
	// Past this count, one sync of the whole file system is the quicker way.
	const many = 64
	if len(paths) > many && syncFileSystem != nil {
		return withFile(paths[0], syncFileSystem)
	}
	var g errgroup.Group
	g.SetLimit(16)
	for _, path := range paths {
		g.Go(func() error { return withFile(path, (*os.File).Sync) })
	}
	return g.Wait()
}

func withFile(path string, use func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}
