package provisioning

import (
	"bytes"
	"context"
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ulikunitz/xz"
	"pgregory.net/rapid"

	"playpen/signing"
	"playpen/storage"
)

// Places in the disk that testdata/make.sh makes.
const (
	mib      = 1 << 20
	bootAt   = 1 * mib
	swapAt   = 2 * mib
	rootAt   = 3 * mib
	freeAt   = 14*mib + 4096
	diskSize = 16 * mib
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"rapid.seed": "1", "rapid.checks": "25", "rapid.nofailfile": "true", "rapid.shrinktime": "3s",
	} {
		_ = flag.Set(name, value)
	}
	m.Run()
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var unpacked = sync.OnceValue(func() []byte {
	return must(io.ReadAll(must(xz.NewReader(bytes.NewReader(must(os.ReadFile("testdata/disk.img.xz")))))))
})

func sampleDisk() []byte { return bytes.Clone(unpacked()) }

func noise(seed byte, n int) []byte {
	b := make([]byte, n)
	must(rand.NewChaCha8([32]byte{seed}).Read(b))
	return b
}

func fileOf(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "disk")
	check(os.WriteFile(path, data, 0o600))
	return path
}

func plant(path string, off int64, data []byte) {
	f := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer f.Close()
	must(f.WriteAt(data, off))
	check(f.Sync())
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func wantContent(t rapid.TB, path string, want []byte) {
	t.Helper()
	if got := must(os.ReadFile(path)); !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("the disk has %d bytes, want %d; they differ first at %d", len(got), len(want), at)
	}
}

// memory is a Sink and a Source that counts what is fetched.
type memory struct {
	mu      sync.Mutex
	blobs   map[storage.Ref][]byte
	fetches map[storage.Ref]int
}

func newMemory() *memory {
	return &memory{blobs: map[storage.Ref][]byte{}, fetches: map[storage.Ref]int{}}
}

func (m *memory) AddBytes(_ context.Context, data []byte) (storage.Ref, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ref := storage.RefOf(data)
	m.blobs[ref] = bytes.Clone(data)
	return ref, nil
}

func (m *memory) CopyTo(ctx context.Context, w io.Writer, ref storage.Ref) error {
	if err := m.probe(ctx, ref); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fetches[ref]++
	_, err := w.Write(m.blobs[ref])
	return err
}

func (m *memory) probe(_ context.Context, ref storage.Ref) error {
	if m.blobs[ref] == nil {
		return &storage.MissingError{Ref: ref}
	}
	return nil
}

// A golden is a captured and signed image.
type golden struct {
	*memory
	index *Index
	image signing.Verified[Image]
	whole []string // What Capture said of places that it kept whole.
}

func captured(t *testing.T, path string) *golden {
	t.Helper()
	g := &golden{memory: newMemory()}
	var err error
	g.index, err = Capture(t.Context(), g, path, CaptureOptions{
		TempDir: t.TempDir(),
		Whole:   func(where, why string) { g.whole = append(g.whole, where+": "+why) },
	})
	if err != nil {
		t.Fatal(err)
	}
	g.image = signed(g.index.Image("test"))
	return g
}

func signed(image Image) signing.Verified[Image] {
	signer := must(signing.NewSigner(must(signing.GenerateKey())))
	bundle, _, err := signer.Sign(image)
	check(err)
	return must(signing.Verify[Image](bundle, signer.Public()))
}

func (g *golden) restore(path string, o Options) (Report, error) {
	return Restore(context.Background(), g.image, g, path, o)
}

func (g *golden) verify(path string, o Options) (Report, error) {
	return Verify(context.Background(), g.image, g, path, o)
}

// at returns the range that holds a byte.
func (g *golden) at(off int64) *extent {
	for _, e := range g.index.doc.Ranges {
		if off < e.End() {
			return e
		}
	}
	panic("beyond the image")
}

// expected is what a restore must give, worked out from the source alone: its free space zeroed.
func (g *golden) expected(source []byte) []byte {
	want := bytes.Clone(source)
	for _, e := range g.index.doc.Ranges {
		if e.Kind == kindFree {
			clear(want[e.Offset:e.End()])
		}
	}
	return want
}

// damage overwrites a few places of a disk, favouring those where things begin and end.
func damage(t *rapid.T, path string, size int64) {
	edges := rapid.SampledFrom([]int64{0, 512, rootAt, freeAt, diskSize - 512, diskSize - 1, size - 512, size - 1})
	for range rapid.IntRange(1, 6).Draw(t, "places") {
		off := rapid.OneOf(edges, rapid.Int64Range(0, size-1), rapid.Int64Range(size/2, size-1)).Draw(t, "offset")
		data := noise(rapid.Byte().Draw(t, "seed"), int(min(rapid.Int64Range(1, mib).Draw(t, "length"), size-off)))
		if rapid.Bool().Draw(t, "erase") {
			clear(data)
		}
		plant(path, off, data)
	}
}
