package provisioning

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"playpen/provisioning/internal/layout"
)

// The sample's last partition, an ext4, ends at rootEnd, and a GPT takes gptSize at the end of a disk.
const (
	rootEnd = 15 * mib
	gptSize = 33 * 512
)

// setMBREntry fills one slot of the boot record that starts raw.
func setMBREntry(raw []byte, slot int, kind byte, firstSector, sectors uint32) {
	entry := raw[446+16*slot:]
	entry[4] = kind
	binary.LittleEndian.PutUint32(entry[8:], firstSector)
	binary.LittleEndian.PutUint32(entry[12:], sectors)
	copy(raw[510:], "\x55\xaa")
}

func wantTooSmall(t *testing.T, g *golden, size int) {
	t.Helper()
	before := noise(9, size)
	path := fileOf(t, before)
	_, err := g.restore(path, Options{})
	wantError(t, err, "too small")
	wantContent(t, path, before)
}

func TestSmallerDiskGetsItsGPTAtTheEnd(t *testing.T) {
	raw := sampleDisk()
	g := captured(t, fileOf(t, raw))
	sizes := []int64{diskSize - 512, diskSize - 700, diskSize - gptSize, diskSize - mib/2, rootEnd + gptSize}
	for _, size := range sizes {
		path := fileOf(t, noise(1, int(size)))
		report := must(g.restore(path, Options{}))
		got := must(os.ReadFile(path))
		table := must(layout.ReadTable(bytes.NewReader(got), size, 512))
		if table.Backup.End() != size-size%512 || !slices.Equal(table.Partitions, g.index.doc.Partitions) {
			t.Errorf("the table of %d bytes is %+v", size, table)
		}
		want := slices.Concat(g.expected(raw)[1024:table.Backup.Offset], raw[1024:512+gptSize], []byte("EFI PART"))
		if int64(len(got)) != size || !bytes.HasPrefix(got[1024:], want) || report.BytesLeftOut != 0 {
			t.Errorf("the disk of %d bytes differs: %+v", size, report)
		}
		if !must(g.verify(path, Options{})).Identical {
			t.Errorf("the disk of %d bytes does not verify", size)
		}
	}
	wantTooSmall(t, g, rootEnd+gptSize-512)
}

func TestSmallerDiskCutsAChunk(t *testing.T) {
	const end = 2*mib + 3*512
	raw := noise(1, 3*mib)
	clear(raw[446:510])
	setMBREntry(raw, 0, 0x83, 2048, (end-mib)/512)
	g := captured(t, fileOf(t, raw))
	path := fileOf(t, noise(2, end))
	var asked Target
	report := must(g.restore(path, Options{Confirm: func(target Target) error {
		asked = target
		return nil
	}}))
	wantContent(t, path, raw[:end])
	if want := int64(len(raw) - end); report.BytesLeftOut != want || asked.LeftOut != want {
		t.Errorf("want %d left out; the question says %d, the report %d", want, asked.LeftOut, report.BytesLeftOut)
	}
	if !must(g.verify(path, Options{})).Identical {
		t.Error("it does not verify")
	}
	plant(path, end-5, []byte("drift"))
	if must(g.verify(path, Options{Quick: true})).Identical {
		t.Error("drift in the chunk that was cut goes unnoticed")
	}
	must(g.restore(path, Options{}))
	wantContent(t, path, raw[:end])
	wantTooSmall(t, g, end-512)
}

func TestSmallerDiskMustHoldAllThatAnMBRDescribes(t *testing.T) {
	for name, c := range map[string]struct {
		describe func(raw []byte)
		needs    int
	}{
		"an empty extended partition": {func(raw []byte) { setMBREntry(raw, 1, 0x05, 512, 5632) }, 3 * mib},
		"the content of a hybrid ISO": {func(raw []byte) { setMBREntry(raw, 1, 0x00, 0, 6144) }, 3 * mib},
		"a GPT that cannot be read":   {func(raw []byte) { setMBREntry(raw, 1, 0xEE, 1, 8191) }, 4 * mib},
		"sectors of 4 KiB, in a file": {func(raw []byte) { copy(raw[256*4096:], "content") }, 2 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			raw := make([]byte, 4*mib)
			setMBREntry(raw, 0, 0x83, 256, 256)
			c.describe(raw)
			g := captured(t, fileOf(t, raw))
			wantTooSmall(t, g, c.needs-512)
			path := fileOf(t, noise(1, c.needs))
			must(g.restore(path, Options{}))
			wantContent(t, path, raw[:c.needs])
		})
	}
}

func TestSmallerDiskForAFileSystemWithNoTable(t *testing.T) {
	ext4 := sampleDisk()[rootAt:rootEnd]
	raw := slices.Concat(ext4, make([]byte, 2*mib))
	g := captured(t, fileOf(t, raw))
	path := fileOf(t, noise(1, len(ext4)))
	must(g.restore(path, Options{}))
	wantContent(t, path, g.expected(raw)[:len(ext4)])
	wantTooSmall(t, g, len(ext4)-512)
	wantTooSmall(t, captured(t, fileOf(t, edited(raw, len(ext4)+mib, "hashes"))), len(ext4)+mib)
}
