package source

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/tree"
)

// files gives each path its content. "-> TARGET" makes a link, and a content that starts with "#!" an executable.
type files map[string]string

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f files) writeTo(t *testing.T, dir string) {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			check(t, os.Symlink(target, path))
			continue
		}
		check(t, os.WriteFile(path, []byte(content), 0o644))
		if strings.HasPrefix(content, "#!") {
			check(t, os.Chmod(path, 0o755))
		}
	}
}

func readFiles(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	check(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		name, _ := filepath.Rel(dir, path)
		if target, err := os.Readlink(path); err == nil {
			found[name] = "-> " + target
			return nil
		}
		data, err := os.ReadFile(path)
		found[name] = string(data)
		return err
	}))
	return found
}

// store puts the files' content in the share, and returns their index.
func (f files) store(t *testing.T, blobs storage.Blobs) *tree.Index {
	t.Helper()
	batch, err := blobs.Begin()
	check(t, err)
	defer batch.Discard()
	var entries []tree.Entry
	for name, content := range f {
		e := tree.Entry{Path: name, Kind: tree.File}
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			e.Kind, e.Target = tree.Link, target
		} else {
			e.Content, err = batch.AddBytes(t.Context(), []byte(content))
			check(t, err)
		}
		if strings.HasPrefix(content, "#!") {
			e.Kind = tree.Executable
		}
		entries = append(entries, e)
	}
	check(t, batch.Commit())
	index, err := tree.New(entries)
	check(t, err)
	return index
}

// shown returns a source that was sent one set of files, whose last diff showed a second, and whose folder has a third.
func shown(t *testing.T, sent, theirs, yours files) *Source {
	t.Helper()
	c := client.New(home.Host(t.TempDir()))
	s, err := open(t.Context(), c, client.Request{}, job.Workspace{Name: "w", ID: job.NewID()}, nil)
	check(t, err)
	t.Cleanup(s.Close)
	s.record.Folder, s.base = t.TempDir(), sent.store(t, c.Share.Blobs())
	s.record.Shown = tree.Compare(s.base, theirs.store(t, c.Share.Blobs()))
	yours.writeTo(t, s.Folder())
	return s
}

func apply(t *testing.T, s *Source, paths ...string) error {
	plan, err := s.Plan(t.Context(), paths)
	if err != nil {
		return err
	}
	defer plan.Close()
	return plan.Apply(t.Context())
}
