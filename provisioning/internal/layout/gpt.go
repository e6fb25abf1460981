package layout

import (
	"bytes"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"unicode/utf16"
)

const (
	gptMagic = "EFI PART"
	// maxHead is how far into a disk a GPT's entries may lie.
	maxHead = 2 << 20
	// maxLBA keeps arithmetic on sector numbers from overflowing.
	maxLBA = 1 << 44
)

// Offsets in a GPT header.
const (
	gptHeaderSize  = 12
	gptHeaderSum   = 16
	gptThisLBA     = 24
	gptOtherLBA    = 32
	gptFirstUsable = 40
	gptLastUsable  = 48
	gptEntriesLBA  = 72
	gptEntryCount  = 80
	gptEntrySize   = 84
	gptEntriesSum  = 88
)

// A gpt is a view of the start of a disk, whose checksums have matched.
type gpt struct {
	start, header []byte
	sector        int64
	entries       Span // In whole sectors.
	list          []byte
}

func parseGPT(start []byte, sector int64) (g gpt, ok bool) {
	guarded := slices.ContainsFunc(mbrEntries(start), func(e mbrEntry) bool { return e.kind() == protective })
	if !guarded || int64(len(start)) < 2*sector || !bytes.HasPrefix(start[sector:], []byte(gptMagic)) {
		return g, false
	}
	g = gpt{start: start, header: start[sector : 2*sector], sector: sector}
	size, count, each := g.u32(gptHeaderSize), g.u32(gptEntryCount), g.u32(gptEntrySize)
	if size < 92 || size > sector || g.u32(gptHeaderSum) != int64(headerSum(g.header)) || each < 128 || each > 4096 {
		return g, false
	}
	g.entries = Span{lba(g.header[gptEntriesLBA:]) * sector, (count*each + sector - 1) / sector * sector}
	if g.entries.Offset < 2*sector || g.entries.End() > int64(len(start)) {
		return g, false
	}
	g.list = start[g.entries.Offset:][:count*each]
	clearOf := max(g.entries.End(), minHead, (lba(g.header[gptLastUsable:])+1)*sector)
	return g, g.u32(gptEntriesSum) == int64(crc32.ChecksumIEEE(g.list)) && g.backup().Offset >= clearOf
}

func (g gpt) u32(at int) int64 { return int64(le.Uint32(g.header[at:])) }

func lba(b []byte) int64 { return int64(min(le.Uint64(b), maxLBA)) }

func headerSum(header []byte) uint32 {
	h := slices.Clone(header[:le.Uint32(header[gptHeaderSize:])])
	le.PutUint32(h[gptHeaderSum:], 0)
	return crc32.ChecksumIEEE(h)
}

// backup is where the second copy of the entries and the header lies.
func (g gpt) backup() Span {
	at := lba(g.header[gptOtherLBA:]) * g.sector
	return Between(at-g.entries.Length, at+g.sector)
}

// slots returns the entries of the table, whether or not they are in use.
func (g gpt) slots() [][]byte {
	return slices.Collect(slices.Chunk(g.list, int(g.u32(gptEntrySize))))
}

// readOnly returns the numbers of the partitions that are marked read-only.
func (g gpt) readOnly() (numbers []int) {
	const readOnlyBit = 1 << 60
	for i, e := range g.slots() {
		if le.Uint64(e[48:])&readOnlyBit != 0 {
			numbers = append(numbers, i+1)
		}
	}
	return numbers
}

func (g gpt) partitions() (parts []Partition) {
	for i, e := range g.slots() {
		span := Between(lba(e[32:])*g.sector, (lba(e[40:])+1)*g.sector)
		if isZero(e[:16]) || span.Length <= 0 || len(parts) == MaxPartitions {
			continue
		}
		var units []uint16
		for unit := range slices.Chunk(e[56:128], 2) {
			units = append(units, le.Uint16(unit))
		}
		name, _, _ := strings.Cut(string(utf16.Decode(units)), "\x00")
		parts = append(parts, Partition{Number: i + 1, Name: name, Span: span})
	}
	return parts
}

// MoveGPT returns the start and the end of a disk of size bytes that holds the same partitions
// as the one that starts with head. They must fit it. It fails if there is no GPT.
func MoveGPT(head []byte, sector, size int64) (newHead, backup []byte, ok bool) {
	g, ok := parseGPT(slices.Clone(head), sector)
	if !ok {
		return nil, nil, false
	}
	last := uint64(size/sector - 1)
	entriesAt := last - uint64(g.entries.Length/sector)
	used := slices.DeleteFunc(mbrEntries(g.start), func(e mbrEntry) bool { return e.kind() == 0 })
	for _, e := range used {
		// A hybrid MBR has real partitions too, so its protective one must not grow.
		if e.kind() == protective && (len(used) == 1 || e.end(sector) > size) {
			first := min(uint64(le.Uint32(e[8:])), last)
			le.PutUint32(e[12:], uint32(min(last+1-first, math.MaxUint32)))
		}
	}
	le.PutUint64(g.header[gptOtherLBA:], last)
	le.PutUint64(g.header[gptLastUsable:], entriesAt-1)
	le.PutUint32(g.header[gptHeaderSum:], headerSum(g.header))

	second := slices.Clone(g.header)
	le.PutUint64(second[gptThisLBA:], last)
	le.PutUint64(second[gptOtherLBA:], 1)
	le.PutUint64(second[gptEntriesLBA:], entriesAt)
	le.PutUint32(second[gptHeaderSum:], headerSum(second))
	return g.start, slices.Concat(g.start[g.entries.Offset:g.entries.End()], second), true
}
