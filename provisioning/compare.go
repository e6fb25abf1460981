package provisioning

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"sync"

	"playpen/provisioning/internal/disk"
	"playpen/provisioning/internal/layout"
)

// A medium is the part of a disk.Disk that comparing and repairing use.
type medium interface {
	io.ReaderAt
	io.WriterAt
	Zero(off, length int64) error
	Sync() error
	NextData(off int64) int64
}

// A piece is all of an extent, or a part of one that is zeros or free.
type piece struct {
	layout.Span
	of *extent
}

func (p piece) blank() bool { return p.of.Kind == kindZero || p.of.Kind == kindFree }

func totalOf(pieces []piece) (n int64) {
	for _, p := range pieces {
		n += p.Length
	}
	return n
}

// blankRead is how much of a blank range is read at a time.
const blankRead = 1 << 20

// compare returns the parts of pieces that differ on m, in order.
func compare(ctx context.Context, c *scratches, m medium, pieces []piece, advance func(int64)) ([]piece, error) {
	reads := func(yield func(piece) bool) {
		for _, p := range pieces {
			if !p.blank() {
				if !yield(p) {
					return
				}
				continue
			}
			for s := range cut(p.Span, blankRead, m.NextData, advance) {
				if !yield(piece{s, p.of}) {
					return
				}
			}
		}
	}
	var drift []piece
	var mu sync.Mutex
	err := each(ctx, c, reads, func(_ context.Context, mem *scratch, p piece) error {
		defer advance(p.Length)
		got := mem.buffer(p.Length)
		if _, err := m.ReadAt(got, p.Offset); err != nil {
			return fmt.Errorf("cannot read the target at byte %d (%w); check the disk and its cable", p.Offset, err)
		}
		if p = p.differing(got); p.Length > 0 {
			mu.Lock()
			defer mu.Unlock()
			drift = append(drift, p)
		}
		return nil
	})
	slices.SortFunc(drift, func(a, b piece) int { return cmp.Compare(a.Offset, b.Offset) })
	return drift, err
}

// differing returns the part of p that got fails to match, which may be empty.
func (p piece) differing(got []byte) piece {
	switch p.of.Kind {
	case kindData:
		if sha256.Sum256(got) == p.of.Digest {
			p.Length = 0
		}
	case kindTable:
		if bytes.Equal(got, p.of.Bytes) {
			p.Length = 0
		}
	default:
		const step = 4096 // A whole number of sectors of any size.
		from, to := 0, len(got)
		for from < to && disk.IsZero(got[from:min(from+step, to)]) {
			from = min(from+step, to)
		}
		for from < to && disk.IsZero(got[(to-1)/step*step:to]) {
			to = (to - 1) / step * step
		}
		p.Span = layout.Between(p.Offset+int64(from), p.Offset+int64(to))
	}
	return p
}
