//go:build linux

package cache

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"playpen/internal/machine/workdir"
	"playpen/storage"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newCache(t *testing.T, size int64) *Cache {
	dir := t.TempDir()
	scratch, err := workdir.Open(dir, t.Errorf)
	check(t, err)
	c, err := Open(dir, size, scratch, t.Errorf)
	check(t, err)
	return c
}

// A host answers every request with its content, and counts them.
type host struct {
	content string
	asked   int
}

func (h *host) CopyTo(_ context.Context, w io.Writer, _ storage.Ref) error {
	h.asked++
	_, err := io.WriteString(w, h.content)
	return err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestHostIsAskedOnlyForWhatIsMissingOrDamaged(t *testing.T) {
	c, remote := newCache(t, 1<<20), &host{content: "signed"}
	ref := storage.RefOf([]byte("signed"))
	fetch := func(when string, wantAsked int, enclosed ...[]byte) {
		t.Helper()
		var got strings.Builder
		check(t, c.Retry(func() error {
			got.Reset()
			return storage.Copy(t.Context(), &got, c.Source(remote, enclosed), ref)
		}))
		if got.String() != "signed" || remote.asked != wantAsked {
			t.Errorf("%s: got %q after %d requests", when, got.String(), remote.asked)
		}
	}
	fetch("enclosed", 0, []byte("signed"))
	fetch("missing", 1)
	fetch("cached", 1)
	check(t, os.WriteFile(c.blobs.Path(ref.Digest), []byte("broken"), 0o600))
	fetch("damaged", 2)
}

func TestWrongContentFromTheHostIsNotKept(t *testing.T) {
	c, ref, path := newCache(t, 1<<20), storage.RefOf([]byte("signed")), filepath.Join(t.TempDir(), "file")
	err := c.Retry(func() error { return c.Source(&host{content: "edited"}, nil).WriteFile(t.Context(), path, ref) })
	if !errors.As(err, new(*storage.CorruptError)) || exists(path) || exists(c.blobs.Path(ref.Digest)) {
		t.Errorf("the error is %v, or the content was kept", err)
	}
}

func TestTrimRemovesTheOldestButNothingInUse(t *testing.T) {
	c := newCache(t, 250_000)
	put := func(name string, age time.Duration) string {
		path, then := filepath.Join(c.dir, name), time.Now().Add(-age)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, make([]byte, 100_000), 0o600))
		check(t, errors.Join(os.Chtimes(path, then, then), os.Chtimes(filepath.Dir(path), then, then)))
		return path
	}
	inUse := put("packages/wheels/a/1/file", 9*time.Hour)
	lock, err := storage.Lock(t.Context(), filepath.Dir(inUse), true, nil)
	check(t, err)
	defer lock.Close()
	kept := map[string]bool{
		inUse: true,
		put("packages/wheels/a/2/file", 8*time.Hour): false,
		put("cache/old", 7*time.Hour):                false,
		put("cache/new", time.Minute):                true,
		put("cache/.draft-abandoned", 2*time.Hour):   false,
		put("cache/.draft-active", time.Minute):      true,
	}
	c.Trim()
	for path, want := range kept {
		if exists(path) != want {
			t.Errorf("%s is there: %t", path, !want)
		}
	}
}
