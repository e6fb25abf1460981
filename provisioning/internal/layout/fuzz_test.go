package layout

import (
	"bytes"
	"errors"
	"hash/crc32"
	"testing"
)

// fuzzDisk lets the fuzzer overwrite parts of the sample disk, one after the other, with
// its input. Repair makes checksums good again, so that the fields behind them are read.
func fuzzDisk(f *testing.F, raw []byte, repair func(), parts ...[]byte) {
	intact := bytes.Join(parts, nil)
	f.Add(intact)
	f.Add(bytes.Repeat([]byte{0xFF}, len(intact)))
	for at := 0; at < len(intact); at += 36 {
		f.Add(append(bytes.Clone(intact[:at]), 0xFF, 0xFF, 0xFF, 0x7F))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		input = append(bytes.Clone(input), intact[min(len(input), len(intact)):]...)
		for _, part := range parts {
			input = input[copy(part, input):]
		}
		repair()
		r, size := bytes.NewReader(raw), int64(len(raw))
		table, err := ReadTable(r, size, 512)
		var free []Span
		if err == nil {
			free, err = table.Free(t.Context(), r, size, 512, func(_, _ string) {})
		}
		if errors.Is(err, ErrCutShort) {
			return
		} else if err != nil || len(table.Partitions) > MaxPartitions {
			t.Fatalf("%d partitions: %v", len(table.Partitions), err)
		}
		for _, p := range table.Partitions {
			if p.Offset < 0 || p.Length <= 0 || p.Length > size-p.Offset {
				t.Errorf("%v is at %v", p, p.Span)
			}
		}
		at := table.Head.End()
		for _, s := range free {
			if s.Offset < at || s.Length <= 0 || s.End() > size || s.Overlap(table.Backup).Length > 0 {
				t.Errorf("free span %v after byte %d", s, at)
			}
			at = s.End()
		}
	})
}

func FuzzGPT(f *testing.F) {
	raw := sample(f)
	header := raw[512:1024]
	fuzzDisk(f, raw, func() {
		le.PutUint32(header[gptEntriesSum:], crc32.ChecksumIEEE(raw[1024:34*512]))
		le.PutUint32(header[gptHeaderSum:], headerSum(header))
	}, header[24:88], raw[1024:1408], raw[446:510])
}

func FuzzMBR(f *testing.F) {
	raw := sample(f)
	clear(raw[446:1536])
	// An extended partition at sector 1, whose chain leads to sector 2.
	entry := func(at int, kind byte, first, sectors uint32) {
		raw[at+4] = kind
		le.PutUint32(raw[at+8:], first)
		le.PutUint32(raw[at+12:], sectors)
		le.PutUint16(raw[at/512*512+510:], 0xAA55)
	}
	entry(446, 0x05, 1, 8000)
	entry(512+446, 0x83, 2047, 2048)
	entry(512+462, 0x05, 1, 7000)
	entry(1024+446, 0x82, 4094, 2048)
	if table, err := ReadTable(bytes.NewReader(raw), int64(len(raw)), 512); err != nil || len(table.Partitions) != 2 {
		f.Fatalf("the seed has %v: %v", table.Partitions, err)
	}
	fuzzDisk(f, raw, func() {}, raw[446:512], raw[512+446:1024], raw[1024+446:1536])
}

func FuzzExt4(f *testing.F) {
	const superAt = 3<<20 + 1024
	raw := sample(f)
	super := raw[superAt:][:1024]
	fuzzDisk(f, raw, func() { le.PutUint32(super[0x3FC:], crc32c(^uint32(0), super[:0x3FC])) },
		super[:0x68], super[0xCC:0x158], raw[superAt+1024:][:256])
}
