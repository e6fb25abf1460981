package site

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"playpen/storage"
	"playpen/storage/tree"
)

func TestEachPythonOfAnImageGetsTheStartupFile(t *testing.T) {
	index, err := tree.New([]tree.Entry{
		{Path: "opt/empty/lib/python3.13t/site-packages", Kind: tree.Folder},
		{Path: "opt/link/lib/python3.12/site-packages", Kind: tree.Link, Target: t.TempDir()},
		{Path: "opt/venv/lib/python3.12/site-packages/a/b.py", Kind: tree.File, Content: storage.RefOf(nil)},
	})
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := index.Unpack(t.Context(), dir, storage.Stream(bytes.NewReader(nil))); err != nil {
		t.Fatal(err)
	}
	if err := AddToImage(dir, index); err != nil {
		t.Fatal(err)
	}
	got, _ := fs.Glob(os.DirFS(dir), "opt/*/lib/*/site-packages/*.pth")
	const want = "[opt/empty/lib/python3.13t/site-packages/playpen-wheels.pth " +
		"opt/venv/lib/python3.12/site-packages/playpen-wheels.pth]"
	if fmt.Sprint(got) != want {
		t.Errorf("got %v", got)
	}
}
