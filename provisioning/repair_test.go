package provisioning

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"playpen/provisioning/internal/disk"
	"playpen/storage"
)

// fakeDisk is a medium in memory that records its writes.
type fakeDisk struct {
	mu   sync.Mutex
	data []byte
	log  []write
	lose func(off int64) bool
}

// A write with no data is a sync.
type write struct {
	off  int64
	data []byte
}

func (f *fakeDisk) ReadAt(p []byte, off int64) (int, error) { return copy(p, f.data[off:]), nil }
func (f *fakeDisk) NextData(off int64) int64                { return off }

func (f *fakeDisk) WriteAt(p []byte, off int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.log = append(f.log, write{off, bytes.Clone(p)})
	if f.lose == nil || !f.lose(off) {
		copy(f.data[off:], p)
	}
	return len(p), nil
}

func (f *fakeDisk) Zero(off, length int64) error {
	_, err := f.WriteAt(make([]byte, length), off)
	return err
}

func (f *fakeDisk) Sync() error {
	f.log = append(f.log, write{})
	return nil
}

func (g *golden) repair(f *fakeDisk, r repair) (Report, error) { return g.repairFrom(g, f, r) }

func (g *golden) repairFrom(src storage.Source, f *fakeDisk, r repair) (Report, error) {
	r.m, r.size, r.sector = f, int64(len(f.data)), 512
	return r.run(context.Background(), g.index.doc, src)
}

type probing struct{ *golden }

func (p probing) Probe(ctx context.Context, ref storage.Ref) error { return p.probe(ctx, ref) }

// A cut keeps every write up to the last sync, and any of those since. The states
// tried are each prefix of the writes, and each write alone on top of the last sync.
func TestACutAtAnyMomentIsSafe(t *testing.T) {
	raw := sampleDisk()
	g := captured(t, fileOf(t, raw))
	want := g.expected(raw)
	before := edited(edited(edited(want, bootAt, "drift"), rootAt+9000, "drift"), freeAt, "drift")
	body := func(d []byte) []byte { return d[bootAt : diskSize-mib] }
	for _, offload := range []bool{false, true} {
		whole := &fakeDisk{data: bytes.Clone(before)}
		must(g.repair(whole, repair{offload: offload}))
		if !bytes.Equal(whole.data, want) || whole.log[len(whole.log)-1].data != nil {
			t.Fatal("the repair is wrong, or does not end with a sync")
		}
		synced, prefix, state := bytes.Clone(before), bytes.Clone(before), make([]byte, diskSize)
		for i, w := range whole.log {
			if w.data == nil {
				copy(synced, prefix)
				continue
			}
			for _, base := range [][]byte{synced, prefix} {
				copy(state, base)
				copy(state[w.off:], w.data)
				untouched, complete := bytes.Equal(body(state), body(before)), bytes.Equal(body(state), body(want))
				switch mbr, backup := !disk.IsZero(state[:512]), !disk.IsZero(state[diskSize-512:]); {
				case (mbr || backup) && !untouched && !complete:
					t.Fatalf("after write %d, a half-written disk has a partition table", i)
				case mbr && complete && !bytes.Equal(state, want):
					t.Fatalf("after write %d, the first sector is back before the rest", i)
				}
				must(g.repair(&fakeDisk{data: state}, repair{}))
				if !bytes.Equal(state, want) {
					t.Fatalf("after write %d, running again does not finish", i)
				}
			}
			copy(prefix[w.off:], w.data)
		}
	}
}

func TestTheTargetsOwnBackupGPTGoesFirst(t *testing.T) {
	g, f := captured(t, fileOf(t, noise(1, mib))), &fakeDisk{data: sampleDisk()}
	must(g.repair(f, repair{}))
	first := f.log[:slices.IndexFunc(f.log, func(w write) bool { return w.data == nil })]
	if !slices.ContainsFunc(first, func(w write) bool { return w.off == diskSize-512 }) {
		t.Error("the last sector outlives the first sync")
	}
}

func TestLostWritesAreNoticed(t *testing.T) {
	g := captured(t, fileOf(t, noise(1, mib)))
	for name, at := range map[string]int64{"table": 512, "chunk": 256 << 10, "unread free space": mib} {
		f := &fakeDisk{data: noise(2, 4*mib), lose: func(off int64) bool { return off == at }}
		_, err := g.repair(f, repair{offload: true})
		wantError(t, err, "did not keep")
		if !errors.Is(err, ErrUnfinished) || name != "table" && !disk.IsZero(f.data[:512]) {
			t.Errorf("a lost %s leaves the disk looking whole", name)
		}
	}
}

func TestChunksThatDoNotFitInMemory(t *testing.T) {
	raw := noise(1, 2*mib)
	g := captured(t, fileOf(t, raw))
	remote, tight := probing{g}, repair{room: mib}
	f := &fakeDisk{data: noise(2, 2*mib)}
	if r := must(g.repairFrom(remote, f, tight)); !bytes.Equal(f.data, raw) || r.BytesFetched != g.index.Image("").Stored {
		t.Fatalf("wrong repair: %+v", r)
	}
	for ref := range g.index.Chunks() {
		if g.fetches[ref] != 1 {
			t.Errorf("a chunk was fetched %d times", g.fetches[ref])
		}
	}

	last := g.at(2*mib - 1)
	g.blobs[last.Chunk][99]++
	f = &fakeDisk{data: make([]byte, 2*mib)}
	_, err := g.repairFrom(remote, f, tight)
	if wantError(t, err, "digest"); !disk.IsZero(f.data[last.Offset:]) {
		t.Error("a corrupt chunk was written")
	}

	delete(g.blobs, last.Chunk)
	for _, src := range []storage.Source{remote, g} {
		f = &fakeDisk{data: make([]byte, 2*mib)}
		_, err = g.repairFrom(src, f, tight)
		if wantError(t, err, "missing"); len(f.log) > 0 {
			t.Error("something was written although a chunk is missing")
		}
	}
}

func TestAChunkMustUnpackToWhatTheIndexSays(t *testing.T) {
	g := captured(t, fileOf(t, noise(1, mib)))
	last := g.at(mib - 1)
	for _, other := range [][]byte{noise(2, int(last.Length)), bytes.Repeat([]byte{1}, 16*mib)} {
		last.Chunk = must(g.AddBytes(t.Context(), zstded(other)))
		f := &fakeDisk{data: make([]byte, mib)}
		_, err := g.repair(f, repair{})
		if wantError(t, err, "does not unpack"); !disk.IsZero(f.data[last.Offset:]) {
			t.Error("it was written")
		}
	}
}
