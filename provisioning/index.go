package provisioning

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"playpen/provisioning/internal/layout"
	"playpen/storage"
)

const indexVersion = 1

type kind string

const (
	kindData  kind = "data"  // A compressed chunk.
	kindZero  kind = "zero"  // Zeros that matter.
	kindFree  kind = "free"  // Space that nothing uses, restored as zeros.
	kindTable kind = "table" // A partition table, held in the index itself.
)

// An extent is one range of an image.
type extent struct {
	Kind kind `json:"kind"`
	layout.Span
	// Digest is that of the bytes on the disk, and Chunk names them compressed.
	Digest storage.Digest `json:"sha256,omitzero"`
	Chunk  storage.Ref    `json:"chunk,omitzero"`
	// Bytes is the content of a table. When an image is cut to fit a smaller disk,
	// it also holds what is kept of the chunk that was cut.
	Bytes []byte `json:"bytes,omitempty"`
}

type document struct {
	Version    int                `json:"version"`
	Size       int64              `json:"size"`
	SectorSize int64              `json:"sector_size"`
	Partitions []layout.Partition `json:"partitions,omitempty"`
	Ranges     []*extent          `json:"ranges"`
}

// An Index says what belongs in every byte of an image. It is safe for concurrent use.
type Index struct {
	doc    document
	ref    storage.Ref
	chunks []*storage.Ref // Distinct, and sorted by digest.
}

// ReadIndex fetches an index, and checks it against ref and the rules of the format.
func ReadIndex(ctx context.Context, src storage.Source, ref storage.Ref) (*Index, error) {
	data, err := storage.ReadAll(ctx, src, ref, maxIndexSize)
	if err != nil {
		return nil, fmt.Errorf("the image's index: %w", err)
	}
	return parseIndex(data, ref)
}

func parseIndex(data []byte, ref storage.Ref) (*Index, error) {
	var doc document
	err := storage.DecodeVersioned(data, indexVersion, &doc)
	if err == nil {
		err = doc.check()
	}
	if err != nil {
		return nil, fmt.Errorf("the image's index: %w", err)
	}
	return newIndex(doc, ref), nil
}

func newIndex(doc document, ref storage.Ref) *Index {
	x := &Index{doc: doc, ref: ref}
	for _, e := range doc.Ranges {
		if e.Kind == kindData {
			x.chunks = append(x.chunks, &e.Chunk)
		}
	}
	slices.SortFunc(x.chunks, func(a, b *storage.Ref) int { return byDigest(a, b.Digest) })
	x.chunks = slices.CompactFunc(x.chunks, func(a, b *storage.Ref) bool { return *a == *b })
	return x
}

func byDigest(r *storage.Ref, d storage.Digest) int { return bytes.Compare(r.Digest[:], d[:]) }

// Chunk returns the stored chunk with that digest, if the index names it.
func (x *Index) Chunk(d storage.Digest) (storage.Ref, bool) {
	if i, ok := slices.BinarySearchFunc(x.chunks, d, byDigest); ok {
		return *x.chunks[i], true
	}
	return storage.Ref{}, false
}

// Chunks yields each stored chunk that the index names, once.
func (x *Index) Chunks() iter.Seq[storage.Ref] {
	return func(yield func(storage.Ref) bool) {
		for _, ref := range x.chunks {
			if !yield(*ref) {
				return
			}
		}
	}
}

// Image returns the statement to sign for this index under a name.
func (x *Index) Image(name string) Image {
	image := Image{Name: name, Size: x.doc.Size, SectorSize: x.doc.SectorSize, Index: x.ref}
	for ref := range x.Chunks() {
		image.Stored += ref.Size
	}
	return image
}

func (d document) check() error {
	if err := checkGeometry(d.Size, d.SectorSize); err != nil {
		return err
	}
	var at int64
	tables := 0
	for i, e := range d.Ranges {
		if e == nil || e.Offset != at || at%d.SectorSize != 0 || e.Length <= 0 || e.Length > d.Size-at {
			return fmt.Errorf("range %d does not follow the one before, start on a sector and end within the image", i)
		}
		if !e.wellFormed() {
			return fmt.Errorf("range %d is not a valid range of kind %.20q", i, e.Kind)
		}
		if e.Kind == kindTable {
			tables++
		}
		at = e.End()
	}
	if at != d.Size || d.Ranges[0].Kind != kindTable || tables > 2 {
		return errors.New("its ranges do not cover the image, with a table first and at most one more")
	}
	outside := func(p layout.Partition) bool { return p.Offset < 0 || p.Length <= 0 || p.Length > d.Size-p.Offset }
	if len(d.Partitions) > layout.MaxPartitions || slices.ContainsFunc(d.Partitions, outside) {
		return errors.New("its partitions are too many, or lie outside the image")
	}
	return nil
}

func (e *extent) wellFormed() bool {
	noChunk := e.Chunk == storage.Ref{} && e.Digest == storage.Digest{}
	switch e.Kind {
	case kindData:
		return e.Bytes == nil && e.Length <= maxChunk && e.Chunk.Size > 0 && e.Chunk.Size <= maxStored
	case kindTable:
		return noChunk && e.Length <= maxChunk && e.Length == int64(len(e.Bytes))
	case kindZero, kindFree:
		return noChunk && e.Bytes == nil
	}
	return false
}
