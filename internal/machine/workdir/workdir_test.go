//go:build linux

package workdir

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// files is a Source, which maps paths to their content.
type files map[string]string

func (f files) CopyTo(_ context.Context, w io.Writer, ref storage.Ref) error {
	for _, content := range f {
		if storage.RefOf([]byte(content)) == ref {
			_, err := io.WriteString(w, content)
			return err
		}
	}
	return &storage.MissingError{Ref: ref}
}

func (f files) Unpack(ctx context.Context, _, part *tree.Index, dir string) error {
	return part.Unpack(ctx, dir, f)
}

func (f files) index(t *testing.T) *tree.Index {
	var entries []tree.Entry
	for _, name := range slices.Sorted(maps.Keys(f)) {
		entries = append(entries, tree.Entry{Path: name, Kind: tree.File, Content: storage.RefOf([]byte(f[name]))})
	}
	index, err := tree.New(entries)
	check(t, err)
	return index
}

func newStore(t *testing.T) *Store {
	s, err := Open(t.TempDir(), t.Errorf)
	check(t, err)
	return s
}

func filled(t *testing.T, s *Store, f files) *Dir {
	d, err := s.New()
	check(t, err)
	t.Cleanup(func() { s.Discard(d) })
	check(t, d.Fill(t.Context(), f.index(t), f))
	return d
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func names(list []wire.File) (all string) {
	for _, f := range list {
		all += string(f.Name) + " "
	}
	return all
}

func TestCollectFindsOnlyWhatTheJobChanged(t *testing.T) {
	d := filled(t, newStore(t), files{"edited": "old", "rewritten": "same", "untouched": "kept"})
	check(t, d.HandOver(nil))
	check(t, errors.Join(os.Mkdir(d.work+"/.git", 0o755), os.Symlink("edited", d.work+"/link")))
	written := files{"edited": "new", "rewritten": "same", "added": "1", ".git/HEAD": "2", "large": "over the room"}
	for name, content := range written {
		check(t, os.WriteFile(filepath.Join(d.work, name), []byte(content), 0o644))
	}
	found := d.Collect(nil, 10)
	if names(found.Files) != "added edited " || names(found.Skipped()) != "large link " {
		t.Errorf("collected %q and skipped %q", names(found.Files), names(found.Skipped()))
	}
}

func TestUpdateLeavesExactlyTheNewFiles(t *testing.T) {
	d := filled(t, newStore(t), files{"a/b": "1", "gone/c": "2", "kept": "3"})
	check(t, d.HandOver(nil))
	next := files{"a": "a file now", "kept": "3"}
	check(t, d.Update(t.Context(), next.index(t), MissingFrom(next.index(t), d.Inputs()), next))
	a, _ := os.ReadFile(d.work + "/a")
	if string(a) != next["a"] || exists(d.work+"/gone") || !exists(d.work+"/kept") {
		t.Errorf("a holds %q, or the wrong files are there", a)
	}
	if found := d.Collect(nil, 100); len(found.Files) > 0 {
		t.Errorf("the inputs %q count as outputs", names(found.Files))
	}
}

func TestWorkspaceHoldsOneRunAndOutlivesIt(t *testing.T) {
	s := newStore(t)
	if _, err := s.Enter(t.Context(), filled(t, s, nil), "w", false); !errors.Is(err, ErrWorkspaceGone) {
		t.Fatalf("a later run made the workspace anew: %v", err)
	}
	leave, err := s.Enter(t.Context(), filled(t, s, files{"first": "1"}), "w", true)
	check(t, err)
	second := filled(t, s, files{"second": "2"})
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Enter(impatient, second, "w", false); !errors.Is(err, context.Canceled) {
		t.Fatalf("two runs are in the workspace: %v", err)
	}
	leave()
	leave, err = s.Enter(t.Context(), second, "w", false)
	check(t, err)
	s.KeepOnly(wire.Workspaces{})
	if !exists(second.work+"/first") || !exists(second.work+"/second") {
		t.Error("the workspace lacks a file while a run is in it")
	}
	s.KeepOnly(wire.Workspaces{IDs: []string{"w"}})
	leave()
	if !exists(second.work) {
		t.Error("a listed workspace was removed")
	}
	s.KeepOnly(wire.Workspaces{})
	if exists(second.work) {
		t.Error("an unlisted workspace was kept")
	}
	for left := 4; left > 3; time.Sleep(time.Millisecond) { // It is deleted in the background.
		entries, _ := os.ReadDir(s.jobs)
		left = len(entries)
	}
}

func TestSweepTakesOnlyAbandonedFolders(t *testing.T) {
	s := newStore(t)
	live, abandoned := filled(t, s, nil), filled(t, s, files{"closed/file": "1"})
	check(t, errors.Join(os.Chmod(abandoned.work+"/closed", 0), abandoned.lock.Close()))
	s.Sweep()
	if !exists(live.dir) || exists(abandoned.dir) {
		t.Errorf("the live folder is there: %t; the abandoned one: %t", exists(live.dir), exists(abandoned.dir))
	}
}
