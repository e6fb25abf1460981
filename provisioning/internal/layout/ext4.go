package layout

import (
	"context"
	"hash/crc32"
	"io"
)

const (
	errUnclean  = doubt("its ext4 was not cleanly unmounted; e2fsck would make the image smaller")
	errDamaged  = doubt("its ext4 does not add up; check it with e2fsck -f")
	errFeatures = doubt("its ext4 has a feature, such as bigalloc or meta_bg, whose free space Playpen does not read")
)

// Feature bits. Those in the two masks leave the meaning of block bitmaps alone.
const (
	compatSparseSuper2 = 0x200

	incompatRecover  = 0x4
	incompat64Bit    = 0x80
	incompatSumSeed  = 0x2000
	incompatHarmless = 0x3E7C2

	roSparseSuper = 0x1
	roGroupSums   = 0x10
	roMetadataSum = 0x400
	roReadOnly    = 0x1000
	roOrphans     = 0x10000
	roHarmless    = 0xB57B
)

// ext4 is the geometry of a file system, checked. It also serves ext2 and ext3.
type ext4 struct {
	super                    []byte
	block, descriptor        int64 // Sizes in bytes.
	blocks, first, perGroup  int64
	groups, tableBlocks      int64
	compat, incompat, roBits uint32
	seed                     uint32
}

// ext4Super returns the superblock of the ext4 that starts with these bytes, or nil.
func ext4Super(start []byte) []byte {
	if len(start) < 2048 || le.Uint16(start[1024+0x38:]) != 0xEF53 {
		return nil
	}
	return start[1024:2048]
}

// readExt4 reads a superblock without checking it.
func readExt4(super []byte) *ext4 {
	u32 := func(at int) int64 { return int64(le.Uint32(super[at:])) }
	e := &ext4{
		super: super, block: 1024 << min(u32(0x18), 7), descriptor: 32,
		blocks: u32(0x4), first: u32(0x14), perGroup: u32(0x20),
		compat: le.Uint32(super[0x5C:]), incompat: le.Uint32(super[0x60:]), roBits: le.Uint32(super[0x64:]),
		seed: crc32c(^uint32(0), super[0x68:0x78]),
	}
	if e.incompat&incompat64Bit != 0 {
		e.blocks += min(u32(0x150), 1<<12) << 32
		e.descriptor = int64(le.Uint16(super[0xFE:]))
	}
	if e.incompat&incompatSumSeed != 0 {
		e.seed = le.Uint32(super[0x270:])
	}
	return e
}

func parseExt4(super []byte, size int64) (*ext4, error) {
	e := readExt4(super)
	state, orphan := le.Uint16(super[0x3A:]), le.Uint32(super[0xE8:])
	switch {
	case e.roBits&roMetadataSum != 0 && crc32c(^uint32(0), super[:0x3FC]) != le.Uint32(super[0x3FC:]):
		return nil, errDamaged
	case state != 1 || orphan != 0 || e.incompat&incompatRecover != 0 || e.roBits&roOrphans != 0:
		return nil, errUnclean
	case e.incompat&^incompatHarmless != 0 || e.roBits&^roHarmless != 0:
		return nil, errFeatures
	case e.block > 64<<10, e.perGroup < 256, e.perGroup > 8*e.block, e.perGroup%8 != 0,
		e.first > 1, e.blocks <= e.first, e.descriptor < 32, e.descriptor > 1024:
		return nil, errDamaged
	case e.blocks*e.block > size:
		return nil, ErrCutShort
	case e.roBits&roReadOnly != 0:
		return nil, errReadOnly
	}
	e.groups = (e.blocks - e.first + e.perGroup - 1) / e.perGroup
	if e.tableBlocks = (e.groups*e.descriptor + e.block - 1) / e.block; e.first+1+e.tableBlocks > e.blocks {
		return nil, errDamaged
	}
	return e, nil
}

// crc32c is ext4's form of the checksum, which inverts neither input nor output.
func crc32c(seed uint32, b []byte) uint32 {
	return ^crc32.Update(^seed, crc32.MakeTable(crc32.Castagnoli), b)
}

func freeInExt4(ctx context.Context, r *io.SectionReader, super []byte) ([]Span, error) {
	e, err := parseExt4(super, r.Size())
	if err != nil {
		return nil, err
	}
	var free spanList
	for n := range e.groups {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		descriptor, err := read(r, (e.first+1)*e.block+n*e.descriptor, e.descriptor)
		if err != nil {
			return nil, err
		}
		start := e.first + n*e.perGroup
		g := group{ext4: e, number: n, start: start, length: min(e.perGroup, e.blocks-start), fields: descriptor}
		used, err := g.bitmap(r)
		if err != nil {
			return nil, err
		}
		for i := int64(0); i < g.length && used != nil; i++ {
			from := i
			for i < g.length && !used.has(i) {
				i++
			}
			if i > from {
				free.add(Between((start+from)*e.block, (start+i)*e.block))
			}
		}
	}
	return free.spans, nil
}
