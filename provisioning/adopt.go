package provisioning

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"playpen/storage"
)

// An index from another machine is held to less than the format allows, because
// decoding it takes many times its size in memory.
const (
	maxForeignIndex  = 64 << 20
	maxForeignValues = 3 << 20
)

// Adopt adds to sink an image that another machine captured, and that may be hostile:
// the chunks that its index names, and lastly the index. When it returns nil, every
// chunk has unpacked to what the index says, so the image can be restored. That does
// not show that any disk ever held it.
func Adopt(ctx context.Context, sink Sink, src storage.Source, index storage.Ref, p Progress) (*Index, error) {
	data, err := storage.ReadAll(ctx, src, index, maxForeignIndex)
	if err == nil && bytes.Count(data, []byte(","))+bytes.Count(data, []byte("{")) > maxForeignValues {
		err = errors.New("it has too many ranges")
	}
	if err != nil {
		return nil, fmt.Errorf("the image's index: %w", err)
	}
	x, err := parseIndex(data, index)
	if err != nil {
		return nil, err
	}
	f, err := newFetcher(src)
	if err != nil {
		return nil, err
	}
	defer f.unpacker.Close()
	chunks := x.doc.distinctData()
	advance := p.meter("checking", totalOf(chunks))
	adopt := func(ctx context.Context, mem *scratch, p piece) (err error) {
		defer advance(p.Length)
		if mem.packed, err = f.fetch(ctx, p.of.Chunk, mem.packed); err != nil {
			return fmt.Errorf("the chunk for byte %d: %w", p.Offset, err)
		}
		if _, err = f.unpack(mem, mem.packed, p.of); err == nil {
			_, err = sink.AddBytes(ctx, mem.packed)
		}
		return err
	}
	if err := each(ctx, new(scratches), slices.Values(chunks), adopt); err != nil {
		return nil, err
	}
	if _, err := sink.AddBytes(ctx, data); err != nil {
		return nil, err
	}
	return x, nil
}

// distinctData returns one data range for each distinct pair of a stored chunk and its unpacked content.
// A hostile index may claim different content for one chunk, and each claim must be checked.
func (d document) distinctData() (pieces []piece) {
	type claim struct {
		chunk, plain storage.Ref
	}
	seen := map[claim]bool{}
	for _, e := range d.Ranges {
		c := claim{e.Chunk, storage.Ref{Digest: e.Digest, Size: e.Length}}
		if e.Kind == kindData && !seen[c] {
			seen[c] = true
			pieces = append(pieces, piece{e.Span, e})
		}
	}
	return pieces
}
