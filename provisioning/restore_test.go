package provisioning

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"playpen/provisioning/internal/layout"
	"playpen/storage"
)

func TestAnyDamageIsRepaired(t *testing.T) {
	raw := sampleDisk()
	g := captured(t, fileOf(t, raw))
	want := g.expected(raw)
	path := fileOf(t, want)
	rapid.Check(t, func(t *rapid.T) {
		check(os.WriteFile(path, want, 0o600))
		damage(t, path, diskSize)
		damaged := must(os.ReadFile(path))
		var changed int64
		for _, e := range g.index.doc.Ranges {
			if !bytes.Equal(damaged[e.Offset:e.End()], want[e.Offset:e.End()]) {
				changed += e.Chunk.Size
			}
		}
		if r := must(g.verify(path, Options{})); r.Identical != bytes.Equal(damaged, want) {
			t.Fatalf("verify is wrong: %+v", r)
		}
		wantContent(t, path, damaged)
		if r := must(g.restore(path, Options{})); r.BytesFetched > changed {
			t.Fatalf("fetched %d bytes, but the chunks that changed have %d", r.BytesFetched, changed)
		}
		wantContent(t, path, want)
		if r := must(g.restore(path, Options{})); !r.Identical || r.BytesWritten+r.BytesFetched != 0 {
			t.Fatalf("a second restore did something: %+v", r)
		}
	})
}

func TestFilesOfAnySize(t *testing.T) {
	for _, size := range []int{1, 511, 1025, 8192, 8193, 256<<10 + 1} {
		want := noise(1, size)
		g := captured(t, fileOf(t, want))
		for _, extra := range []int{0, 1, 5000} {
			path := fileOf(t, noise(2, size+extra))
			must(g.restore(path, Options{}))
			wantContent(t, path, slices.Concat(want, make([]byte, extra)))
		}
	}
}

func TestLargerDiskGetsItsGPTAtTheEnd(t *testing.T) {
	raw := sampleDisk()
	g := captured(t, fileOf(t, raw))
	const table = 33 * 512
	for _, size := range []int64{diskSize + 512, diskSize + 3*mib} {
		path := fileOf(t, noise(1, int(size)))
		must(g.restore(path, Options{}))
		got := must(os.ReadFile(path))
		moved := must(layout.ReadTable(bytes.NewReader(got), size, 512))
		if moved.Backup.End() != size || !slices.Equal(moved.Partitions, g.index.doc.Partitions) {
			t.Errorf("the table of %d bytes is %+v", size, moved)
		}
		body := slices.Concat(g.expected(raw)[1024:diskSize-table], make([]byte, size-diskSize),
			raw[1024:512+table], []byte("EFI PART"))
		if !bytes.HasPrefix(got[1024:], body) || !must(g.verify(path, Options{})).Identical {
			t.Errorf("the disk of %d bytes differs", size)
		}
	}
}

func TestQuickSkipsOnlyFreeSpaceAndTheTail(t *testing.T) {
	raw := sampleDisk()
	g := captured(t, fileOf(t, raw))
	path := fileOf(t, make([]byte, diskSize+2*mib))
	must(g.restore(path, Options{}))
	for _, off := range []int64{freeAt, swapAt + 8192, diskSize + mib} {
		plant(path, off, []byte("hidden"))
	}
	want := must(os.ReadFile(path))
	if r := must(g.verify(path, Options{Quick: true})); !r.Identical || r.BytesSkipped+r.BytesCompared != r.Size {
		t.Fatalf("quick verify: %+v", r)
	}
	const zerosAt = swapAt - 4096
	if g.at(zerosAt).Kind != kindZero {
		t.Fatal("the sample has no zeros there")
	}
	plant(path, zerosAt, []byte("drift"))
	plant(path, 0, []byte("drift"))
	drift := []Drift{
		{Where: "partition table", Bytes: 34 * 512},
		{Where: "partition 1 (boot)", Partition: 1, Bytes: 4096},
		{Where: "partition 2 (swap)", Partition: 2, Bytes: 4096, FreeBytes: 4096},
		{Where: "partition 3 (root)", Partition: 3, Bytes: 4096, FreeBytes: 4096},
		{Where: "beyond the image", Bytes: 4096, FreeBytes: 4096},
	}
	if r := must(g.verify(path, Options{})); !slices.Equal(r.Drift, drift) {
		t.Errorf("drift is %+v", r.Drift)
	}
	must(g.restore(path, Options{Quick: true}))
	wantContent(t, path, want)
}

func TestQuickErasesAnOldBackupGPT(t *testing.T) {
	g := captured(t, fileOf(t, noise(1, mib)))
	path := fileOf(t, sampleDisk())
	must(g.restore(path, Options{Quick: true}))
	if bytes.Contains(must(os.ReadFile(path)), []byte("EFI PART")) {
		t.Error("a GPT header is left")
	}
}

func TestRefusalsLeaveTheTargetAlone(t *testing.T) {
	raw, before := noise(1, mib), noise(2, mib)
	for want, arrange := range map[string]func(t *testing.T, g *golden, path string, o *Options){
		"too small": func(t *testing.T, g *golden, _ string, _ *Options) { *g = *captured(t, fileOf(t, noise(1, mib+1))) },
		"missing":   func(_ *testing.T, g *golden, _ string, _ *Options) { delete(g.blobs, g.at(mib-1).Chunk) },
		"digest":    func(_ *testing.T, g *golden, _ string, _ *Options) { g.blobs[g.at(mib-1).Chunk][99]++ },
		"in use": func(t *testing.T, _ *golden, path string, _ *Options) {
			lock := must(storage.TryLock(path))
			t.Cleanup(func() { lock.Close() })
		},
		"declined": func(_ *testing.T, _ *golden, _ string, o *Options) {
			o.Confirm = func(Target) error { return errors.New("declined") }
		},
	} {
		t.Run(want, func(t *testing.T) {
			g, path, o := captured(t, fileOf(t, raw)), fileOf(t, before), Options{}
			arrange(t, g, path, &o)
			_, err := g.restore(path, o)
			wantError(t, err, want)
			wantContent(t, path, before)
			if errors.Is(err, ErrUnfinished) {
				t.Error("it claims to have written")
			}
		})
	}
}

func TestARefusedRestoreLeavesNoNewFile(t *testing.T) {
	g := captured(t, fileOf(t, noise(1, mib)))
	delete(g.blobs, g.at(mib-1).Chunk)
	empty, missing := fileOf(t, nil), filepath.Join(t.TempDir(), "new")
	for _, path := range []string{empty, missing} {
		_, err := g.restore(path, Options{})
		wantError(t, err, "missing")
	}
	wantContent(t, empty, nil)
	if _, err := os.Stat(missing); err == nil {
		t.Error("the new file is left")
	}
}
