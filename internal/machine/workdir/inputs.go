//go:build linux

package workdir

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/tree"
)

// A Source supplies the content of signed files.
type Source interface {
	storage.Source
	// Unpack writes part, which is all or some of index, into dir.
	Unpack(ctx context.Context, index, part *tree.Index, dir string) error
}

// ReadIndex returns the list of a program's files.
func ReadIndex(ctx context.Context, p job.Program, src storage.Source) (*tree.Index, error) {
	index, err := tree.Read(ctx, src, p.Index)
	if err != nil {
		return nil, err
	}
	// cosign vouches for the entry by the statement alone, so the index must agree.
	entry, _ := index.Find(p.Entry.Path)
	if p.Entry.Path != "" && (!entry.IsFile() || entry.Content.Digest != p.Entry.Digest) {
		return nil, fmt.Errorf("the index does not hold the signed entry %s", p.Entry.Path)
	}
	return index, nil
}

// Fill writes the files of index into an empty working folder.
func (d *Dir) Fill(ctx context.Context, index *tree.Index, from Source) error {
	d.inputs = index
	return from.Unpack(ctx, index, index, d.work)
}

// Inputs returns the list of the signed files in the working folder.
func (d *Dir) Inputs() *tree.Index { return d.inputs }

// MissingFrom returns the entries of other that are not the same in x. Links always count,
// so that they are made last.
func MissingFrom(x, other *tree.Index) (missing []tree.Entry) {
	for _, e := range other.Entries() {
		if same, _ := x.Find(e.Path); same != e || e.Kind == tree.Link {
			missing = append(missing, e)
		}
	}
	return missing
}

// Update turns a working folder that no job has seen into a copy of index.
// Stale is what MissingFrom returns for index and the present inputs.
func (d *Dir) Update(ctx context.Context, index *tree.Index, stale []tree.Entry, from Source) error {
	isFolder := func(name string) bool {
		e, _ := index.Find(name)
		return e.Kind == tree.Folder || len(index.Below(name)) > 0
	}
	for _, e := range stale {
		// Remove the topmost folder above the entry that index does not have, or else the entry itself.
		name := e.Path
		for dir := path.Dir(name); dir != "." && !isFolder(dir); dir = path.Dir(dir) {
			name = dir
		}
		delete(d.stamps, e.Path)
		delete(d.space, e.Path)
		if e.Kind != tree.Folder || !isFolder(name) {
			if err := os.RemoveAll(filepath.Join(d.work, name)); err != nil {
				return err
			}
		}
	}
	added, err := tree.New(MissingFrom(d.inputs, index))
	if err != nil {
		return err
	}
	d.inputs = index
	if err := from.Unpack(ctx, index, added, d.work); err != nil {
		return err
	}
	given := map[string]bool{".": true}
	for _, e := range added.Entries() {
		for name := e.Path; !given[name]; name = path.Dir(name) {
			given[name] = true
			if err := d.give(name); err != nil {
				return err
			}
		}
	}
	return nil
}
