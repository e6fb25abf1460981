package layout

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

// Why a file system's free blocks matter after all.
const (
	whyHashed   = "dm-verity or dm-integrity has checksums on this disk that may cover its free blocks"
	whyFollowed = "data follows its file system, and may be a hash tree or other metadata that covers its free blocks"
)

// verityBlock is dm-verity's usual block size, for data and for hashes.
const verityBlock = 4096

// A Coverage finds the file systems whose free blocks something else on the disk depends on, as
// a hash tree does. That may lie anywhere, so a capture shows it all the data that it reads.
type Coverage struct {
	mu      sync.Mutex
	volumes []Covered
}

// Covered is a partition, or a disk with none, that must be captured whole.
type Covered struct {
	Span
	Where, Why string

	used int64 // The size of its file system.
}

// NewCoverage starts the search on a disk with this table.
func (t Table) NewCoverage(r io.ReaderAt, size int64) (*Coverage, error) {
	c := new(Coverage)
	for _, p := range t.volumes(size) {
		start, err := read(r, p.Offset, min(p.Length, headerSize))
		if err != nil {
			return nil, err
		}
		if used := FileSystemSize(start); used > 0 && used <= p.Length {
			c.volumes = append(c.volumes, Covered{Span: p.Span, Where: p.place(), used: used})
		}
	}
	// A hash tree with no superblock is known only by its shape, so look for one only at these likely offsets.
	for _, p := range t.Partitions {
		for _, offset := range []int64{p.Offset, p.End()} {
			if offset+verityBlock > size {
				continue
			}
			block, err := read(r, offset, verityBlock)
			if err != nil {
				return nil, err
			}
			c.mark(whyHashed, func(v Covered) bool { return isTreeTop(block, v.used) || isTreeTop(block, v.Length) })
		}
	}
	return c, nil
}

// Inspect looks at the data that the disk has at offset, which starts a sector. It may be called concurrently.
func (c *Coverage) Inspect(offset int64, data []byte) {
	for sector := range slices.Chunk(data, 512) {
		if size := hashedSize(sector); size > 0 {
			// Either kind of checksum may stop short of the last partial block.
			c.mark(whyHashed, func(v Covered) bool { return size > v.used-verityBlock && size <= v.Length })
		}
	}
	c.mark(whyFollowed, func(v Covered) bool {
		// Less than a block after a file system is only what rounding left over.
		after := Between(v.Offset+v.used, v.End())
		seen := after.Overlap(Span{offset, int64(len(data))})
		return after.Length >= verityBlock && seen.Length > 0 && !isZero(data[seen.Offset-offset:][:seen.Length])
	})
}

// Found returns what must be captured whole, once Inspect has seen all that is not free space.
func (c *Coverage) Found() []Covered {
	return slices.DeleteFunc(slices.Clone(c.volumes), func(v Covered) bool { return v.Why == "" })
}

// mark gives the reason to each volume that matches. The more exact reason wins, in whatever order they come.
func (c *Coverage) mark(why string, matches func(Covered) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, v := range c.volumes {
		if v.Why != whyHashed && matches(v) {
			c.volumes[i].Why = why
		}
	}
}

// hashedSize returns how many bytes a superblock of dm-verity or dm-integrity protects, or 0 for another sector.
func hashedSize(sector []byte) int64 {
	switch {
	case len(sector) < 512:
		return 0
	case bytes.HasPrefix(sector, []byte("verity\x00\x00")):
		blockSize, blocks := int64(le.Uint32(sector[64:])), lba(sector[72:])
		return min(blockSize, 1<<18) * blocks
	case bytes.HasPrefix(sector, []byte("integrt\x00")):
		return 512 * lba(sector[16:])
	}
	return 0
}

// isTreeTop reports whether block could start a dm-verity tree over size bytes. The top of such
// a tree holds a number of digests that follows from the size, and then zeros.
func isTreeTop(block []byte, size int64) bool {
	for _, digestSize := range []int64{32, 64} {
		perBlock := verityBlock / digestSize
		count := size / verityBlock
		for count > perBlock {
			count = (count + perBlock - 1) / perBlock
		}
		digests, padding := block[:count*digestSize], block[count*digestSize:]
		blankDigest := slices.ContainsFunc(slices.Collect(slices.Chunk(digests, int(digestSize))), isZero)
		if count > 0 && !blankDigest && isZero(padding) {
			return true
		}
	}
	return false
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }
