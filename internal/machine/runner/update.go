//go:build linux

package runner

import (
	"context"
	"os"
	"path"
	"path/filepath"

	"playpen/storage/tree"
)

// missingFrom returns the entries of other that are not the same in x. Links always count,
// so that they are made last.
func missingFrom(x, other *tree.Index) (missing []tree.Entry) {
	for _, e := range other.Entries() {
		if same, _ := x.Find(e.Path); same != e || e.Kind == tree.Link {
			missing = append(missing, e)
		}
	}
	return missing
}

// update turns a working folder that no job has seen into a copy of index, given what is stale in it.
func (s *scratch) update(ctx context.Context, index *tree.Index, stale []tree.Entry, from *supply) error {
	isFolder := func(name string) bool {
		e, _ := index.Find(name)
		return e.Kind == tree.Folder || len(index.Below(name)) > 0
	}
	for _, e := range stale {
		// The highest that has no place in index goes, with all that is below it.
		name := e.Path
		for dir := path.Dir(name); dir != "." && !isFolder(dir); dir = path.Dir(dir) {
			name = dir
		}
		delete(s.stamps, e.Path)
		if e.Kind != tree.Folder || !isFolder(name) {
			if err := os.RemoveAll(filepath.Join(s.work, name)); err != nil {
				return err
			}
		}
	}
	added, err := tree.New(missingFrom(s.inputs, index))
	if err != nil {
		return err
	}
	s.inputs = index
	if err := from.unpack(ctx, index, added, s.work); err != nil {
		return err
	}
	given := map[string]bool{".": true}
	for _, e := range added.Entries() {
		for name := e.Path; !given[name]; name = path.Dir(name) {
			given[name] = true
			if err := s.give(name); err != nil {
				return err
			}
		}
	}
	return nil
}
