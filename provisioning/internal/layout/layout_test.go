package layout

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/ulikunitz/xz"
)

func sample(t testing.TB) []byte {
	f, err := os.Open("../../testdata/disk.img.xz")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	r, err := xz.NewReader(f)
	if err != nil {
		t.Fatal(err)
	}
	raw, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestAGPTMustMatchItsChecksums(t *testing.T) {
	raw := sample(t)
	for _, at := range []int{450, 512 + 56, 1024 + 60} {
		raw[at]++
		if _, ok := parseGPT(raw[:maxHead], 512); ok {
			t.Errorf("a change at byte %d goes unnoticed", at)
		}
		raw[at]--
	}
}

// Checksums are made good after each change, so that the fields behind them are read.
func TestNonsenseGivesNoImpossibleSpan(t *testing.T) {
	const superAt = 3<<20 + 1024
	raw, random := sample(t), rand.New(rand.NewPCG(1, 1))
	size, header, super := int64(len(raw)), raw[512:1024], raw[superAt:superAt+1024]
	fields := [][]byte{
		raw[446:510], header[24:88], raw[1024:1408], raw[2<<20+1024:][:8],
		super[:0x68], super[0xCC:0x158], raw[superAt+1024:][:256],
	}
	for range 1500 {
		field := fields[random.IntN(len(fields))]
		before := bytes.Clone(field)
		for range 1 + random.IntN(3) {
			field[random.IntN(len(field))] = []byte{0, 1, 0x7F, 0xFF, byte(random.Uint32())}[random.IntN(5)]
		}
		le.PutUint32(header[gptEntriesSum:], crc32.ChecksumIEEE(raw[1024:34*512]))
		le.PutUint32(header[gptHeaderSum:], headerSum(header))
		le.PutUint32(super[0x3FC:], crc32c(^uint32(0), super[:0x3FC]))

		table, err := ReadTable(bytes.NewReader(raw), size, 512)
		var free []Span
		if err == nil {
			free, err = table.Free(t.Context(), bytes.NewReader(raw), size, 512, func(_, _ string) {})
		}
		if err != nil && !errors.Is(err, ErrCutShort) {
			t.Fatalf("with %x: %v", field, err)
		}
		at := table.Head.End()
		for _, s := range free {
			if s.Offset < at || s.Length <= 0 || s.End() > size || s.Overlap(table.Backup).Length > 0 {
				t.Fatalf("with %x: free span %v after byte %d", field, s, at)
			}
			at = s.End()
		}
		copy(field, before)
	}
}

func TestFragmentsGiveWayToLongSpans(t *testing.T) {
	var l spanList
	l.add(Span{0, 1 << 20})
	for i := range int64(3 * maxFree) {
		l.add(Span{2<<20 + i*8192, 4096})
	}
	if len(l.spans) > maxFree || l.spans[0] != (Span{0, 1 << 20}) {
		t.Errorf("%d spans are left, the first being %v", len(l.spans), l.spans[0])
	}
}
