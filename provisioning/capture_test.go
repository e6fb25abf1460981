package provisioning

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	w := must(gzip.NewWriterLevel(&b, gzip.BestSpeed))
	must(w.Write(data))
	check(w.Close())
	return b.Bytes()
}

func zstded(data []byte) []byte { return must(zstd.NewWriter(nil)).EncodeAll(data, nil) }

func edited(data []byte, off int, with string) []byte {
	data = bytes.Clone(data)
	copy(data[off:], with)
	return data
}

func TestEveryFormGivesTheSameImage(t *testing.T) {
	raw, qcow2 := sampleDisk(), must(os.ReadFile("testdata/disk.qcow2"))
	want := captured(t, fileOf(t, raw)).index.ref
	for name, data := range map[string][]byte{
		"raw": raw, "gzip": gzipped(raw), "zstd": zstded(raw), "xz": must(os.ReadFile("testdata/disk.img.xz")),
		"qcow2": qcow2, "qcow2 in gzip": gzipped(qcow2),
	} {
		t.Run(name, func(t *testing.T) {
			if got := captured(t, fileOf(t, data)).index.ref; got != want {
				t.Error("the file gives another index")
			}
			dir := t.TempDir()
			x := must(Capture(t.Context(), newMemory(), "-", CaptureOptions{Stdin: bytes.NewReader(data), TempDir: dir}))
			if left := must(os.ReadDir(dir)); x.ref != want || len(left) > 0 {
				t.Errorf("standard input gives another index, or leaves %v", left)
			}
		})
	}
}

func TestBadSourcesAreRefused(t *testing.T) {
	raw, qcow2, packed := sampleDisk(), must(os.ReadFile("testdata/disk.qcow2")), must(os.ReadFile("testdata/disk.img.xz"))
	half := func(b []byte) []byte { return b[:len(b)/2] }
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"empty":            {nil, "empty"},
		"half a disk":      {half(raw), "cut short"},
		"no backup GPT":    {raw[:diskSize-512], "cut short"},
		"half an ext4":     {raw[rootAt : rootAt+6*mib], "cut short"},
		"half a gzip":      {half(gzipped(noise(1, mib))), "cut short"},
		"half a zstd":      {half(zstded(noise(1, mib))), "cut short"},
		"half an xz":       {half(packed), "cannot unpack"},
		"spoilt gzip":      {edited(gzipped(noise(1, mib)), 9000, "oops"), "checksum"},
		"twice":            {gzipped(packed), "compressed twice"},
		"VMDK":             {edited(raw, 0, "KDMV"), "VMDK"},
		"qcow2 cut":        {qcow2[:len(qcow2)-4096], "qcow2"},
		"qcow2 overlay":    {edited(qcow2, 14, "\x02"), "depends on a backing file"},
		"qcow2 huge table": {edited(qcow2, 37, "\x20"), "beyond the limits"},
		"qcow2 corrupt":    {edited(qcow2, 79, "\x02"), "marked corrupt"},
		"qcow2 huge disk":  {edited(qcow2, 24, "\x01"), "16 TiB"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Capture(t.Context(), newMemory(), fileOf(t, c.data), CaptureOptions{TempDir: t.TempDir()})
			wantError(t, err, c.want)
		})
	}
}

func TestFreeSpaceIsLeftOut(t *testing.T) {
	raw := sampleDisk()
	g := captured(t, fileOf(t, raw))
	path := filepath.Join(t.TempDir(), "new")
	must(g.restore(path, Options{}))
	got := must(os.ReadFile(path))
	for word, kept := range map[string]bool{
		"boot 100\n": true, "kept 400\n": true, "SWAPSPACE2": true, "deleted 25\n": false, "swapped-out 50\n": false,
	} {
		before, after := bytes.Count(raw, []byte(word)), bytes.Count(got, []byte(word))
		if before == 0 || kept && after != before || !kept && after != 0 {
			t.Errorf("%q is in the source %d times and in the restored disk %d times", word, before, after)
		}
	}
	if want := []string{"partition 1 (boot): it holds neither ext4 nor swap"}; !slices.Equal(g.whole, want) {
		t.Errorf("kept whole: %q", g.whole)
	}
	var free int64
	for _, e := range g.index.doc.Ranges {
		if e.Kind == kindFree && e.Offset >= rootAt {
			free += e.Length
		}
	}
	if want := int64(binary.LittleEndian.Uint32(raw[rootAt+1024+0xC:])) * 1024; free != want {
		t.Errorf("%d bytes of ext4 are free, but its superblock says %d", free, want)
	}
}

func TestDoubtfulFileSystemsAreKeptWhole(t *testing.T) {
	le := binary.LittleEndian
	super := func(at int, flip uint32) func([]byte) {
		return func(raw []byte) {
			s := raw[rootAt+1024:]
			le.PutUint32(s[at:], le.Uint32(s[at:])^flip)
			le.PutUint32(s[0x3FC:], ^crc32.Checksum(s[:0x3FC], crc32.MakeTable(crc32.Castagnoli)))
		}
	}
	const descriptor = rootAt + 2048
	for name, c := range map[string]struct {
		spoil func([]byte)
		want  string
	}{
		"mounted":        {super(0x38, 1<<16), "not cleanly"},
		"needs recovery": {super(0x60, 0x4), "not cleanly"},
		"orphans":        {super(0xE8, 12), "not cleanly"},
		"bigalloc":       {super(0x64, 0x200), "feature"},
		"meta_bg":        {super(0x60, 0x10), "feature"},
		"empty groups":   {super(0x20, 1024), "does not add up"},
		"too large":      {super(0x4, 1<<20), "larger"},
		"superblock":     {func(raw []byte) { raw[rootAt+1024+0x78]++ }, "does not add up"},
		"free count":     {func(raw []byte) { raw[descriptor+0xC]++ }, "does not add up"},
		"bitmap": {func(raw []byte) {
			slices.Reverse(raw[rootAt+1024*le.Uint32(raw[descriptor:]):][:128])
		}, "does not add up"},
	} {
		t.Run(name, func(t *testing.T) {
			raw := sampleDisk()
			c.spoil(raw)
			g := captured(t, fileOf(t, raw))
			if !bytes.Equal(g.expected(raw)[rootAt:], raw[rootAt:]) || g.at(freeAt).Kind == kindFree {
				t.Error("some of it counts as free")
			}
			if said := g.whole[len(g.whole)-1]; !strings.HasPrefix(said, "partition 3") || !strings.Contains(said, c.want) {
				t.Errorf("said %q, want %q", said, c.want)
			}
		})
	}
	// Group 10 has no bitmap on the disk, so its count is all there is to check.
	const group, groupAt = descriptor + 10*64, rootAt + (1+10*1024)*1024
	raw := sampleDisk()
	if raw[group+0x12]&2 == 0 {
		t.Fatal("the sample has a bitmap there")
	}
	raw[group+0xC]++
	if captured(t, fileOf(t, raw)).at(groupAt).Kind == kindFree {
		t.Error("a group whose count is wrong counts as free")
	}
	hibernated := edited(sampleDisk(), swapAt+4086, "S1SUSPEND\x00")
	if got := captured(t, fileOf(t, hibernated)).at(swapAt + 8192).Kind; got != kindData {
		t.Errorf("a hibernated system is recorded as %s", got)
	}
}

func TestMBRPartitions(t *testing.T) {
	raw := sampleDisk()
	clear(raw[:bootAt+512])
	entry := func(record, slot int, kind byte, start, length uint32) {
		e := raw[record+446+16*slot:]
		e[4] = kind
		binary.LittleEndian.PutUint32(e[8:], start/512)
		binary.LittleEndian.PutUint32(e[12:], length/512)
		copy(raw[record+510:], "\x55\xaa")
	}
	entry(0, 1, 0x05, mib/2, 15*mib)
	entry(mib/2, 0, 0x82, swapAt-mib/2, mib)
	entry(mib/2, 1, 0x05, mib/2, 14*mib)
	entry(mib, 0, 0x83, rootAt-mib, 12*mib)
	g := captured(t, fileOf(t, raw))
	p := g.index.doc.Partitions
	if len(p) != 2 || p[1].Number != 6 || p[1].Offset != rootAt || g.at(freeAt).Kind != kindFree {
		t.Fatalf("partitions are %v, kept whole %q", p, g.whole)
	}
	entry(0, 0, 0x83, 14*mib, mib)
	if g := captured(t, fileOf(t, raw)); g.at(freeAt).Kind == kindFree {
		t.Error("space that another partition covers counts as free")
	}
	entry(0, 0, 0x83, 14*mib, 3*mib)
	_, err := Capture(t.Context(), newMemory(), fileOf(t, raw), CaptureOptions{})
	wantError(t, err, "cut short")
}

func TestImagesShareChunks(t *testing.T) {
	raw := noise(1, 4*mib)
	g := captured(t, fileOf(t, raw))
	before := len(g.blobs)
	must(Capture(t.Context(), g, fileOf(t, edited(raw, 2*mib, "changed")), CaptureOptions{}))
	if added := len(g.blobs) - before; added != 2 {
		t.Errorf("one change added %d blobs, want a chunk and an index", added)
	}
}
