package provisioning

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"

	"playpen/storage"
)

// maxHeld is how much of the stored chunks is fetched ahead of the first write.
const maxHeld = 16 << 20

// A Prober is a storage.Source that can tell that it lacks a chunk without sending it.
// A restore that needs more than it can hold in memory probes the rest before its
// first write. From any other source it reads them twice, which suits a local one.
type Prober interface {
	Probe(context.Context, storage.Ref) error
}

// A fetcher gets the chunks that a repair needs.
type fetcher struct {
	src      storage.Source
	unpacker *zstd.Decoder
	held     map[storage.Ref]*[]byte
	fetched  atomic.Int64
}

func newFetcher(src storage.Source) (*fetcher, error) {
	unpacker, err := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxChunk), zstd.WithDecodeAllCapLimit(true))
	return &fetcher{src: src, unpacker: unpacker, held: map[storage.Ref]*[]byte{}}, err
}

// prepare makes sure that the source has every chunk of drift, and keeps those that fit in room.
func (f *fetcher) prepare(ctx context.Context, c *scratches, drift []piece, room int64, o Options) error {
	var needed []piece
	for _, p := range drift {
		if p.of.Kind != kindData || p.of.Bytes != nil || f.held[p.of.Chunk] != nil {
			continue
		}
		if room -= p.of.Chunk.Size; room >= 0 {
			f.held[p.of.Chunk] = new([]byte)
		}
		needed = append(needed, p)
	}
	prober, canProbe := f.src.(Prober)
	advance := o.Progress.meter("checking chunks", totalOf(needed))
	return each(ctx, c, slices.Values(needed), func(ctx context.Context, _ *scratch, p piece) (err error) {
		defer advance(p.Length)
		ref, slot := p.of.Chunk, f.held[p.of.Chunk]
		switch {
		case slot != nil:
			*slot, err = f.fetch(ctx, ref, nil)
		case canProbe:
			err = prober.Probe(ctx, ref)
		default:
			err = storage.Copy(ctx, io.Discard, f.src, ref)
		}
		return chunkError(p.of, err)
	})
}

func (f *fetcher) fetch(ctx context.Context, ref storage.Ref, into []byte) ([]byte, error) {
	buf := bytes.NewBuffer(slices.Grow(into[:0], int(ref.Size)))
	err := storage.Copy(ctx, buf, f.src, ref)
	f.fetched.Add(int64(buf.Len()))
	return buf.Bytes(), err
}

// content returns the bytes of a data extent, checked both as stored and as unpacked.
func (f *fetcher) content(ctx context.Context, mem *scratch, e *extent) (_ []byte, err error) {
	if e.Bytes != nil {
		return e.Bytes, nil
	}
	packed := f.held[e.Chunk]
	if packed == nil {
		packed = &mem.packed
		if *packed, err = f.fetch(ctx, e.Chunk, *packed); err != nil {
			return nil, chunkError(e, err)
		}
	}
	return f.unpack(mem, *packed, e)
}

func (f *fetcher) unpack(mem *scratch, packed []byte, e *extent) ([]byte, error) {
	plain, err := f.unpacker.DecodeAll(packed, mem.buffer(e.Length)[:0])
	if err != nil || int64(len(plain)) != e.Length || sha256.Sum256(plain) != e.Digest {
		return nil, fmt.Errorf("the chunk for byte %d does not unpack to what the index says; capture the image again",
			e.Offset)
	}
	return plain, nil
}

func chunkError(e *extent, err error) error {
	if err == nil {
		return nil
	}
	return withRecaptureHint(fmt.Errorf("the chunk for byte %d: %w", e.Offset, err))
}
