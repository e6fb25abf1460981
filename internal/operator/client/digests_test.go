package client

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"playpen/internal/cli/home"
	"playpen/storage"
	"playpen/storage/share"
)

func TestOnlyASettledFileIsRemembered(t *testing.T) {
	dir := t.TempDir()
	data := filepath.Join(dir, "data")
	if err := os.WriteFile(data, make([]byte, leastRememberedBytes), 0o644); err != nil {
		t.Fatal(err)
	}
	// recalled packs the file as if it were so much later, and reports whether it went unread.
	recalled := func(later time.Duration) bool {
		g := newGatherer(Input{}, home.Host(dir), &Pack{})
		g.began, g.Program.Entry.Path = g.began.Add(later), "data"
		if err := g.addPath(data, "data", false); err != nil {
			t.Fatal(err)
		}
		read, disk := false, g.files["data"].from.Source
		g.files["data"].from.Source = storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
			read = true
			return disk.CopyTo(ctx, w, ref)
		})
		if err := g.finish(t.Context()); err != nil {
			t.Fatal(err)
		}
		remember, err := g.store(t.Context(), share.Share(filepath.Join(dir, "share")))
		if err != nil {
			t.Fatal(err)
		}
		remember()
		return !read
	}
	possible := trustStamp(data)
	file, err := os.OpenFile(data, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(mapped) }()
	mapped[0]++
	for i, step := range []struct {
		later time.Duration
		want  bool
	}{{-time.Minute, false}, {time.Minute, false}, {time.Minute, possible}} {
		if got := recalled(step.later); got != step.want {
			t.Errorf("at step %d, recalled is %t", i, got)
		}
	}
	time.Sleep(20 * time.Millisecond) // A tick of the kernel's clock.
	if mapped[0]++; recalled(time.Minute) {
		t.Error("a write through a mapping went unnoticed")
	}
}
