package provisioning

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
)

const mdMagic = "\xfc\x4e\x2b\xa9"

// wantExact checks that a restore gives back every byte of source, and that the capture said why.
func wantExact(t *testing.T, source []byte, why string) {
	t.Helper()
	g := captured(t, fileOf(t, source))
	path := fileOf(t, noise(3, len(source)))
	must(g.restore(path, Options{Quick: true}))
	wantContent(t, path, source)
	if !strings.Contains(strings.Join(g.whole, "\n"), why) {
		t.Errorf("said %q, want %q", g.whole, why)
	}
}

// mbrDisk has a partition of 1 MiB at otherAt, and then the sample's ext4 with room after it.
func mbrDisk(room int) []byte {
	ext4 := sampleDisk()[rootAt:rootEnd]
	raw := slices.Concat(make([]byte, 2*mib), ext4, make([]byte, room))
	setMBREntry(raw, 0, 0x83, otherAt/512, 2048)
	setMBREntry(raw, 1, 0x83, 4096, uint32(len(ext4)+room)/512)
	return raw
}

const (
	otherAt  = mib
	ext4Size = rootEnd - rootAt
)

func veritySuperblock(dataSize uint64) string {
	super := make([]byte, 80)
	copy(super, "verity")
	binary.LittleEndian.PutUint32(super[64:], 4096)
	binary.LittleEndian.PutUint64(super[72:], dataSize/4096)
	return string(super)
}

func TestFreeBlocksThatMatterAreKept(t *testing.T) {
	plain, roomy := mbrDisk(0), mbrDisk(mib)
	end := len(roomy)
	integrity := binary.LittleEndian.AppendUint64([]byte("integrt\x00\x02......."), ext4Size/512)
	for name, c := range map[string]struct {
		disk []byte
		why  string
	}{
		"verity, deep in another partition": {edited(plain, otherAt+300<<10, veritySuperblock(ext4Size)), "dm-verity"},
		"verity, outside partitions":        {edited(plain, 64<<10, veritySuperblock(ext4Size)), "dm-verity"},
		"verity over the whole partition":   {edited(roomy, otherAt, veritySuperblock(ext4Size+mib)), "dm-verity"},
		"verity with no superblock":         {edited(plain, otherAt, string(noise(1, 24*32))), "dm-verity"},
		"dm-integrity":                      {edited(plain, otherAt, string(integrity)), "dm-integrity"},
		"an Android footer":                 {edited(roomy, end-64, "AVBf"), "data follows"},
		"data after a whole-disk ext4":      {edited(roomy, end-mib/2, "hashes")[2*mib:], "the disk: data follows"},
		"md 0.90":                           {edited(roomy, end-64<<10, mdMagic), "2: it is a member of a RAID"},
		"md 1.0":                            {edited(roomy, end-8<<10, mdMagic), "2: it is a member of a RAID"},
		"md 1.2 behind an old swap header":  {edited(sampleDisk()[swapAt:rootAt], 4096, mdMagic), "RAID"},
	} {
		t.Run(name, func(t *testing.T) { wantExact(t, c.disk, c.why) })
	}
}

func TestADiskThatIsARAIDMemberIsKeptWhole(t *testing.T) {
	mirror := append(sampleDisk(), make([]byte, mib)...)
	stripe := mirror[:9*mib] // Its table describes more than it holds.
	for name, raw := range map[string][]byte{
		"md mirror":      edited(mirror, len(mirror)-8<<10, mdMagic),
		"md stripe":      edited(stripe, len(stripe)-8<<10, mdMagic),
		"md, ext4 alone": edited(stripe, len(stripe)-64<<10, mdMagic)[rootAt:],
		"Intel":          edited(mirror, len(mirror)-1024, "Intel Raid ISM Cfg Sig. "),
		"DDF":            edited(mirror, len(mirror)-512, "\xde\x11\xde\x11"),
	} {
		t.Run(name, func(t *testing.T) {
			wantExact(t, raw, "the disk: it is a member of a RAID")
			wantTooSmall(t, captured(t, fileOf(t, raw)), len(raw)-512)
		})
	}
}

func TestFreeBlocksThatDoNotMatterAreStillLeftOut(t *testing.T) {
	for name, raw := range map[string][]byte{
		"zeros after the file system":    mbrDisk(mib),
		"old data in an odd sector":      edited(mbrDisk(512), 2*mib+ext4Size, "old"),
		"verity over something else":     edited(mbrDisk(0), otherAt, veritySuperblock(mib)),
		"noise in another partition":     edited(mbrDisk(0), otherAt, string(noise(1, mib))),
		"an old array under a newer GPT": edited(sampleDisk(), diskSize-64<<10, mdMagic),
	} {
		g := captured(t, fileOf(t, raw))
		if bytes.Contains(g.expected(raw), []byte("deleted 25\n")) {
			t.Errorf("%s: a deleted file is in the image; kept whole: %q", name, g.whole)
		}
	}
}

func TestKeepFreeStoresEveryByte(t *testing.T) {
	raw := sampleDisk()
	g := &golden{memory: newMemory()}
	g.image = signed(must(Capture(t.Context(), g, fileOf(t, raw), CaptureOptions{KeepFree: true})).Image("test"))
	path := fileOf(t, nil)
	must(g.restore(path, Options{}))
	wantContent(t, path, raw)
}
