package tree

import (
	"maps"
	"slices"
)

// A Change is how one path differs between two trees. Where a tree has no file or link, its entry is zero.
type Change struct {
	Path string `json:"path"`
	Old  Entry  `json:"old,omitzero"`
	New  Entry  `json:"new,omitzero"`
}

// Exists reports whether the entry is a file or a link. Like git, a Change takes no notice of folders.
func (e Entry) Exists() bool { return e.IsFile() || e.Kind == Link }

func (x *Index) filesAndLinks() map[string]Entry {
	found := make(map[string]Entry, len(x.entries))
	for _, e := range x.entries {
		if e.Exists() {
			found[e.Path] = e
		}
	}
	return found
}

// Compare returns the changes that lead from one tree to the other, sorted by path.
func Compare(from, to *Index) (changes []Change) {
	before, after := from.filesAndLinks(), to.filesAndLinks()
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if before[name] != after[name] {
			changes = append(changes, Change{name, before[name], after[name]})
		}
	}
	return changes
}

// With returns the files and links that the tree has after those changes. It checks them as New does.
func (x *Index) With(changes []Change) (*Index, error) {
	entries := x.filesAndLinks()
	for _, c := range changes {
		delete(entries, c.Path)
		if c.New.Exists() {
			c.New.Path = c.Path
			entries[c.Path] = c.New
		}
	}
	return New(slices.Collect(maps.Values(entries)))
}
