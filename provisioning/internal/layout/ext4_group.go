package layout

import (
	"io"
	"math/bits"
)

// A bitmap has a bit set for each block in use.
type bitmap []byte

func (b bitmap) has(i int64) bool { return b[i/8]&(1<<(i%8)) != 0 }

// unset counts the clear bits among the first n.
func (b bitmap) unset(n int64) (count int64) {
	for _, eight := range b[:n/8] {
		count += int64(bits.OnesCount8(^eight))
	}
	for i := n &^ 7; i < n; i++ {
		if !b.has(i) {
			count++
		}
	}
	return count
}

// A group is a block group of ext4, with the fields of its descriptor.
type group struct {
	*ext4
	number, start, length int64
	fields                []byte
}

// wide and narrow join a field's halves, of which a short descriptor has only the low one.
func (g group) wide(low, high int) int64 {
	n := int64(le.Uint32(g.fields[low:]))
	if len(g.fields) >= 64 {
		n += int64(min(le.Uint32(g.fields[high:]), 1<<13)) << 32
	}
	return n
}

func (g group) narrow(low, high int) int64 {
	n := int64(le.Uint16(g.fields[low:]))
	if len(g.fields) >= 64 {
		n += int64(le.Uint16(g.fields[high:])) << 16
	}
	return n
}

// bitmap returns the blocks in use, or nil to keep them all. A wrong answer would
// lose data, so it must agree with the descriptor's count and checksum.
func (g group) bitmap(r io.ReaderAt) (bitmap, error) {
	const neverWritten = 0x2
	free, at := g.narrow(0x0C, 0x2C), g.wide(0x00, 0x20)
	if g.roBits&(roGroupSums|roMetadataSum) != 0 && le.Uint16(g.fields[0x12:])&neverWritten != 0 {
		if used := g.implied(); used.unset(g.length) == free {
			return used, nil
		}
		return nil, nil
	}
	if at <= g.first || at >= g.blocks {
		return nil, errDamaged
	}
	used, err := read(r, at*g.block, g.perGroup/8)
	if err != nil {
		return nil, err
	}
	sum := int64(crc32c(g.seed, used))
	if len(g.fields) < 64 {
		sum &= 0xFFFF
	}
	if bitmap(used).unset(g.length) != free || g.roBits&roMetadataSum != 0 && sum != g.narrow(0x18, 0x38) {
		return nil, errDamaged
	}
	return used, nil
}

// implied is the bitmap of a group that holds nothing but its own metadata.
func (g group) implied() bitmap {
	used := make(bitmap, g.perGroup/8)
	mark := func(from, count int64) {
		for i := max(from-g.start, 0); i < min(from+count-g.start, g.length); i++ {
			used[i/8] |= 1 << (i % 8)
		}
	}
	if g.hasSuper() {
		mark(g.start, 1+g.tableBlocks+int64(le.Uint16(g.super[0xCE:])))
	}
	inodeBytes := int64(le.Uint32(g.super[0x28:])) * int64(le.Uint16(g.super[0x58:]))
	mark(g.wide(0x00, 0x20), 1)
	mark(g.wide(0x04, 0x24), 1)
	mark(g.wide(0x08, 0x28), (inodeBytes+g.block-1)/g.block)
	return used
}

// hasSuper reports whether the group starts with a copy of the superblock and the descriptors.
func (g group) hasSuper() bool {
	switch {
	case g.number == 0:
		return true
	case g.compat&compatSparseSuper2 != 0:
		return g.number == int64(le.Uint32(g.super[0x24C:])) || g.number == int64(le.Uint32(g.super[0x250:]))
	case g.roBits&roSparseSuper == 0:
		return true
	}
	for _, base := range []int64{3, 5, 7} {
		power := int64(1)
		for power < g.number {
			power *= base
		}
		if power == g.number {
			return true
		}
	}
	return false
}
