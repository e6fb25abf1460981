package provisioning

import (
	"context"
	"crypto/sha256"
	"slices"

	"playpen/provisioning/internal/disk"
	"playpen/provisioning/internal/layout"
	"playpen/storage"
)

// smallest returns the size of the smallest disk that the image fits.
func (d document) smallest() int64 {
	head := d.Ranges[0].Bytes
	if size, ok := layout.SmallestGPT(head, d.SectorSize); ok && backupIndex(d.Ranges) > 0 {
		return min(size, d.Size)
	}
	var end int64
	if len(d.Partitions) > 0 {
		end = d.endOfMBRPartitions()
	} else if size := layout.FileSystemSize(head); size > 0 {
		// With no table, nothing says that data after the file system is unused.
		end = max(size, d.endOfData())
	} else {
		return d.Size
	}
	end = max(end, int64(len(head)))
	return min((end+d.SectorSize-1)/d.SectorSize*d.SectorSize, d.Size)
}

func (d document) endOfMBRPartitions() int64 {
	end := layout.MBREnd(d.Ranges[0].Bytes, d.SectorSize)
	for _, p := range d.Partitions {
		end = max(end, p.End())
	}
	// An MBR does not give its sector size, so the file of a disk with 4 KiB sectors is captured as if it
	// had 512. Its partitions then end eight times as far in as they seem to.
	far := 8 * end
	if d.SectorSize == 512 && far <= d.Size && d.dataIn(layout.Between(end, far)) > 0 {
		return far
	}
	return end
}

func (d document) endOfData() (end int64) {
	for _, e := range d.Ranges {
		if e.Kind == kindData {
			end = e.End()
		}
	}
	return end
}

// dataIn counts the bytes of s that lie in chunks.
func (d document) dataIn(s layout.Span) (n int64) {
	for _, e := range d.Ranges {
		if e.Kind == kindData {
			n += max(e.Overlap(s).Length, 0)
		}
	}
	return n
}

// fitTo returns the image as it belongs on target, and how much data from outside the partitions
// there is no room for. An image that is no larger than target is unchanged.
func (d document) fitTo(
	ctx context.Context, src storage.Source, path string, target *disk.Disk,
) (_ document, leftOut int64, _ error) {
	if err := d.checkFits(path, target); err != nil {
		return d, 0, err
	}
	size := target.Size
	if size >= d.Size {
		return d, 0, nil
	}
	ranges := slices.Clone(d.Ranges)
	end := size - size%d.SectorSize
	var tail []*extent
	if old := backupIndex(ranges); old > 0 {
		if head, backup, ok := layout.MoveGPT(ranges[0].Bytes, d.SectorSize, end); ok {
			ranges[0] = &extent{Kind: kindTable, Span: ranges[0].Span, Bytes: head}
			span := layout.Between(end-int64(len(backup)), end)
			tail = append(tail, &extent{Kind: kindTable, Span: span, Bytes: backup})
			end = span.Offset
		}
		ranges[old] = &extent{Kind: kindZero, Span: ranges[old].Span}
	}
	if odd := size % d.SectorSize; odd > 0 {
		tail = append(tail, &extent{Kind: kindZero, Span: layout.Between(size-odd, size)})
	}

	last := slices.IndexFunc(ranges, func(e *extent) bool { return e.End() >= end })
	kept, leftOut, err := cutExtent(ctx, src, ranges[last], end)
	if err != nil {
		return d, 0, err
	}
	leftOut += d.dataIn(layout.Between(ranges[last].End(), d.Size))
	d.Size, d.Ranges = size, slices.Concat(ranges[:last], []*extent{kept}, tail)
	return d, leftOut, nil
}

// cutExtent returns the part of e before end, and how much data followed. A digest tells
// nothing of a part of its chunk, so a chunk that is cut is fetched, and its start kept in memory.
func cutExtent(ctx context.Context, src storage.Source, e *extent, end int64) (_ *extent, leftOut int64, _ error) {
	if e.End() == end {
		return e, 0, nil
	}
	kept := &extent{Kind: e.Kind, Span: layout.Between(e.Offset, end)}
	if e.Kind != kindData {
		return kept, 0, nil
	}
	f, err := newFetcher(src)
	if err != nil {
		return nil, 0, err
	}
	defer f.unpacker.Close()
	plain, err := f.content(ctx, new(scratch), e)
	if err != nil {
		return nil, 0, err
	}
	kept.Bytes = plain[:kept.Length]
	kept.Digest = sha256.Sum256(kept.Bytes)
	if !disk.IsZero(plain[kept.Length:]) {
		leftOut = e.End() - end
	}
	return kept, leftOut, nil
}
