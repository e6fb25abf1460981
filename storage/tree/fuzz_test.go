package tree

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"playpen/storage"
)

func FuzzFileIndex(f *testing.F) {
	x, _ := New([]Entry{file("a/b"), file("é"), {Path: "c", Kind: Link, Target: "/etc"}, {Path: "d", Kind: Folder}})
	valid, _ := x.Encode()
	for _, path := range []string{"a/b", "c/passwd", "../b", `\ud800`, "d"} {
		f.Add(bytes.Replace(valid, []byte("a/b"), []byte(path), 1))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(data []byte) (*Index, error) {
			return Read(t.Context(), storage.Stream(bytes.NewReader(data)), storage.RefOf(data))
		}
		x, err := read(data)
		if err != nil {
			return
		}
		for i, e := range x.Entries() {
			hides := func(o Entry) bool {
				return o.Path == e.Path || o.Kind != Folder && strings.HasPrefix(e.Path, o.Path+"/")
			}
			if !filepath.IsLocal(e.Path) || filepath.Clean(e.Path) != e.Path || e.Content.Size < 0 ||
				slices.ContainsFunc(x.Entries()[:i], hides) {
				t.Errorf("it holds %+v", e)
			}
		}
		encoded, _ := x.Encode()
		if again, err := read(encoded); err != nil || !slices.Equal(again.Entries(), x.Entries()) {
			t.Errorf("it does not read back: %v", err)
		}
	})
}
