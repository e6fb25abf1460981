package provisioning

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"playpen/provisioning/internal/disk"
	"playpen/provisioning/internal/layout"
	"playpen/provisioning/internal/unpack"
	"playpen/storage"
)

// A Sink stores content, as a *storage.Batch does. AddBytes is called concurrently,
// perhaps twice for the same data, and must not keep data.
type Sink interface {
	AddBytes(ctx context.Context, data []byte) (storage.Ref, error)
}

// CaptureOptions are all optional, except that the source "-" needs Stdin.
type CaptureOptions struct {
	Stdin io.Reader
	// TempDir is where a compressed or piped source is unpacked, as a sparse file.
	TempDir  string
	Progress Progress
	// Whole is told of each place whose free space could not be left out, and why.
	Whole func(where, why string)
	// KeepFree stores free space too, for a disk that a hash or a signature kept elsewhere covers.
	KeepFree bool
}

// Capture reads a block device, an image file (raw or qcow2, perhaps compressed with
// gzip, xz or zstd) or "-", and adds its chunks and lastly its index to sink. The
// same disk always gives the same index. Signing and naming are left to the caller.
func Capture(ctx context.Context, sink Sink, source string, o CaptureOptions) (*Index, error) {
	if o.Whole == nil {
		o.Whole = func(_, _ string) {}
	}
	if o.Progress == nil {
		o.Progress = func(string, int64, int64) {}
	}
	src, err := unpack.Open(ctx, source, unpack.Options{
		Stdin: o.Stdin, TempDir: o.TempDir, Limit: maxSize,
		Progress: func(done, total int64) { o.Progress("unpacking", done, total) },
	})
	if err != nil {
		return nil, err
	}
	defer src.Close()
	if source == "-" {
		source = "standard input"
	}
	doc, err := scan(ctx, sink, src, o)
	if errors.Is(err, layout.ErrCutShort) {
		return nil, fmt.Errorf("%s is cut short: %w; get a whole copy", source, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot capture %s: %w", source, err)
	}
	data, err := json.Marshal(doc)
	if err != nil {
		return nil, err
	}
	if len(data) > maxIndexSize {
		return nil, fmt.Errorf("the index of %s would pass the limit of 256 MiB; capture a disk with less on it", source)
	}
	ref, err := sink.AddBytes(ctx, data)
	if err != nil {
		return nil, err
	}
	return newIndex(doc, ref), nil
}

func scan(ctx context.Context, sink Sink, src unpack.Source, o CaptureOptions) (document, error) {
	sector := cmp.Or(src.SectorSize, layout.SectorSize(src, src.Size))
	doc := document{Version: indexVersion, Size: src.Size, SectorSize: sector}
	if src.Size == 0 {
		return doc, errors.New("it is empty; check the path, or the command that feeds it")
	}
	if err := checkGeometry(doc.Size, doc.SectorSize); err != nil {
		return doc, err
	}
	table, err := layout.ReadTable(src, doc.Size, doc.SectorSize)
	if err != nil {
		return doc, err
	}
	var free []layout.Span
	if !o.KeepFree {
		if free, err = table.Free(ctx, src, doc.Size, doc.SectorSize, o.Whole); err != nil {
			return doc, err
		}
	}
	coverage, err := table.NewCoverage(src, doc.Size)
	if err != nil {
		return doc, err
	}
	var tables []*extent
	for _, s := range []layout.Span{table.Head, table.Backup} {
		if s.Length > 0 {
			e := &extent{Kind: kindTable, Span: s, Bytes: make([]byte, s.Length)}
			if _, err := src.ReadAt(e.Bytes, s.Offset); err != nil {
				return doc, err
			}
			tables = append(tables, e)
		}
	}
	c := chunker{sink: sink, src: src, progress: o.Progress, inspect: coverage.Inspect}
	if err := c.store(ctx, "capturing", gaps(slices.Concat(tables, freeExtents(free)), doc.Size)); err != nil {
		return doc, err
	}
	// Only now is it known whether something on the disk depends on free blocks.
	free, covered := splitCovered(free, coverage.Found(), o.Whole)
	if err := c.store(ctx, "capturing free space", covered); err != nil {
		return doc, err
	}
	doc.Partitions, doc.Ranges = table.Partitions, slices.Concat(tables, freeExtents(free), c.chunks)
	for _, s := range gaps(doc.Ranges, doc.Size) {
		doc.Ranges = append(doc.Ranges, &extent{Kind: kindZero, Span: s})
	}
	slices.SortFunc(doc.Ranges, byOffset)
	return doc, doc.check()
}

func freeExtents(free []layout.Span) (extents []*extent) {
	for _, s := range free {
		extents = append(extents, &extent{Kind: kindFree, Span: s})
	}
	return extents
}

// splitCovered separates the free spans that lie in the covered places from the rest.
// It calls whole for each place that had any.
func splitCovered(free []layout.Span, places []layout.Covered, whole func(string, string)) (_, covered []layout.Span) {
	for _, place := range places {
		before := len(covered)
		free = slices.DeleteFunc(free, func(s layout.Span) bool {
			inside := s.Overlap(place.Span).Length > 0
			if inside {
				covered = append(covered, s)
			}
			return inside
		})
		if len(covered) > before {
			whole(place.Where, place.Why)
		}
	}
	return free, covered
}

func byOffset(a, b *extent) int { return cmp.Compare(a.Offset, b.Offset) }

// gaps sorts known, and returns what it leaves of a disk.
func gaps(known []*extent, size int64) (rest []layout.Span) {
	slices.SortFunc(known, byOffset)
	var at int64
	for _, e := range known {
		if e.Offset > at {
			rest = append(rest, layout.Between(at, e.Offset))
		}
		at = e.End()
	}
	if at < size {
		rest = append(rest, layout.Between(at, size))
	}
	return rest
}

// chunkSize is small, because a boot scatters small writes. It grows with the
// number of chunks so far, to keep the index of a full disk within bounds.
func chunkSize(chunks int) int64 { return 256 << 10 << (2 * min(chunks>>15, 2)) }

// A chunker stores parts of a disk as chunks.
type chunker struct {
	sink     Sink
	src      unpack.Source
	progress Progress
	// inspect is shown each chunk, and is called concurrently.
	inspect func(offset int64, data []byte)
	chunks  []*extent
}

// store stores all of spans that is not zeros.
func (c *chunker) store(ctx context.Context, stage string, spans []layout.Span) error {
	if len(spans) == 0 {
		return nil
	}
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(min(runtime.GOMAXPROCS(0), 4)),
		zstd.WithWindowSize(1<<20), zstd.WithEncoderCRC(false))
	if err != nil {
		return err
	}
	var total int64
	for _, s := range spans {
		total += s.Length
	}
	advance := c.progress.meter(stage, total)
	var mu sync.Mutex
	store := func(ctx context.Context, mem *scratch, s layout.Span) (err error) {
		defer advance(s.Length)
		plain := mem.buffer(s.Length)
		if _, err := c.src.ReadAt(plain, s.Offset); err != nil || disk.IsZero(plain) {
			return err
		}
		c.inspect(s.Offset, plain)
		e := &extent{Kind: kindData, Span: s, Digest: sha256.Sum256(plain)}
		mem.packed = packer.EncodeAll(plain, mem.packed[:0])
		e.Chunk, err = c.sink.AddBytes(ctx, mem.packed)
		mu.Lock()
		defer mu.Unlock()
		c.chunks = append(c.chunks, e)
		return err
	}
	var memory scratches
	// The chunk size changes only between windows, so it does not depend on timing.
	for window := range cut(layout.Span{Length: c.src.Size}, 1<<30, nil, nil) {
		size := chunkSize(len(c.chunks))
		pieces := func(yield func(layout.Span) bool) {
			for _, s := range spans {
				for piece := range cut(s.Overlap(window), size, c.src.NextData, advance) {
					if !yield(piece) {
						return
					}
				}
			}
		}
		if err := each(ctx, &memory, pieces, store); err != nil {
			return err
		}
	}
	return nil
}
