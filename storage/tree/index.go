// Package tree is the file index: a list of paths and their content, which a
// signed statement names by its digest.
package tree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"playpen/storage"
)

// The limits of a tree.
const (
	MaxFiles     = 100_000
	MaxBytes     = 16 << 30
	MaxPathBytes = 1024
	MaxDepth     = 64
	MaxIndexSize = 256 << 20
)

const version = 1

// A Kind says what an Entry is.
type Kind string

// The kinds of entry. Folders that hold something are implied by the paths.
const (
	File       Kind = "file"
	Executable Kind = "executable"
	Folder     Kind = "folder"
	Link       Kind = "link"
)

// An Entry is one path of a tree, with slashes and relative to its top.
type Entry struct {
	Path    string      `json:"path"`
	Kind    Kind        `json:"kind"`
	Content storage.Ref `json:"content,omitzero"`
	Target  string      `json:"target,omitempty"`
}

// IsFile reports whether the entry has Content.
func (e Entry) IsFile() bool { return e.Kind == File || e.Kind == Executable }

// An Index is a valid list of entries: within the limits, each path once, and
// none below a file or a link. So unpacking it cannot leave its folder.
type Index struct {
	entries []Entry // Sorted by path.
	size    int64
}

type document struct {
	Version int     `json:"version"`
	Entries []Entry `json:"entries"`
}

// New checks entries and makes an Index of them.
func New(entries []Entry) (*Index, error) {
	if len(entries) > MaxFiles {
		return nil, fmt.Errorf("there are more than the limit of %d files", MaxFiles)
	}
	x := &Index{entries: slices.Clone(entries)}
	slices.SortFunc(x.entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	for i, e := range x.entries {
		if err := x.check(e); err != nil {
			return nil, fmt.Errorf("%.200q: %w", e.Path, err)
		}
		if i > 0 && x.entries[i-1].Path == e.Path {
			return nil, fmt.Errorf("%q is there twice", e.Path)
		}
		x.size += e.Content.Size
		if x.size > MaxBytes {
			return nil, fmt.Errorf("the files hold more than the limit of %d GiB", MaxBytes>>30)
		}
	}
	return x, nil
}

func (x *Index) check(e Entry) error {
	if err := CheckPath(e.Path); err != nil {
		return err
	}
	switch {
	case !e.IsFile() && e.Kind != Folder && e.Kind != Link:
		return fmt.Errorf("unknown kind %.20q", e.Kind)
	case e.IsFile() != (e.Content != storage.Ref{}), (e.Kind == Link) != (e.Target != ""):
		return fmt.Errorf("its fields do not suit the kind %s", e.Kind)
	case e.Content.Size < 0 || e.Content.Size > MaxBytes:
		return fmt.Errorf("its size is outside the limit of %d GiB", MaxBytes>>30)
	case len(e.Target) > MaxPathBytes:
		return fmt.Errorf("its target is longer than the limit of %d bytes", MaxPathBytes)
	}
	for dir := path.Dir(e.Path); dir != "."; dir = path.Dir(dir) {
		if parent, ok := x.Find(dir); ok && parent.Kind != Folder {
			return fmt.Errorf("it lies below %q, which is not a folder", dir)
		}
	}
	return nil
}

// CheckPath says why p cannot be the path of an Entry, if it cannot.
func CheckPath(p string) error {
	switch {
	case len(p) > MaxPathBytes:
		return fmt.Errorf("the path is longer than the limit of %d bytes", MaxPathBytes)
	case strings.Count(p, "/") >= MaxDepth:
		return fmt.Errorf("the path is deeper than the limit of %d levels", MaxDepth)
	case !utf8.ValidString(p) || strings.ContainsRune(p, 0):
		return errors.New("the name is not UTF-8 text")
	case p == "." || !fs.ValidPath(p):
		return errors.New(`the path must be relative, with no "." or ".." in it`)
	}
	return nil
}

// Read copies an encoded Index from src and checks it.
func Read(ctx context.Context, src storage.Source, ref storage.Ref) (x *Index, _ error) {
	var doc document
	data, err := storage.ReadAll(ctx, src, ref, MaxIndexSize)
	// DecodeVersioned reads it twice, so it is only asked to say what is wrong.
	if err == nil && (storage.DecodeStrict(data, &doc) != nil || doc.Version != version) {
		err = storage.DecodeVersioned(data, version, &doc)
	}
	if err == nil {
		x, err = New(doc.Entries)
	}
	if err != nil {
		return nil, fmt.Errorf("the index: %w", err)
	}
	return x, nil
}

// Encode returns the stored form. The same entries always give the same bytes.
func (x *Index) Encode() ([]byte, error) {
	return json.Marshal(document{Version: version, Entries: x.entries})
}

// Entries returns the entries, sorted by path. Do not change them.
func (x *Index) Entries() []Entry { return x.entries }

// Size returns the sum of the files' sizes.
func (x *Index) Size() int64 { return x.size }

// Find returns the entry at path p.
func (x *Index) Find(p string) (Entry, bool) {
	i, ok := x.search(p)
	if !ok {
		return Entry{}, false
	}
	return x.entries[i], true
}

// Below returns all entries under the folder dir, at any depth. The top is ".".
func (x *Index) Below(dir string) []Entry {
	if dir == "." {
		return x.entries
	}
	from, _ := x.search(dir + "/")
	to, _ := x.search(dir + string('/'+1))
	return x.entries[from:to]
}

func (x *Index) search(p string) (int, bool) {
	return slices.BinarySearchFunc(x.entries, p, func(e Entry, p string) int { return strings.Compare(e.Path, p) })
}
