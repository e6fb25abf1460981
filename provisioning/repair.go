package provisioning

import (
	"context"
	"fmt"
	"slices"

	"playpen/provisioning/internal/layout"
	"playpen/storage"
)

// A repair is the writing of one disk, in the order that makes it safe to kill.
type repair struct {
	m            medium
	size, sector int64
	offload      bool  // Whether m zeroes faster than it reads.
	room         int64 // Memory for chunks fetched ahead.
	o            Options
	memory       scratches
}

func (r *repair) run(ctx context.Context, doc document, src storage.Source) (Report, error) {
	s, err := doc.survey(ctx, &r.memory, r.m, r.size, r.o, r.offload)
	if err != nil {
		return Report{}, err
	}
	if len(s.drift)+len(s.unread) == 0 {
		// A killed restore may have written everything and synced only some of it.
		return s.report, r.m.Sync()
	}
	f, err := newFetcher(src)
	if err != nil {
		return Report{}, err
	}
	defer f.unpacker.Close()
	if err := f.prepare(ctx, &r.memory, s.drift, r.room, r.o); err != nil {
		return Report{}, err
	}
	body := slices.DeleteFunc(s.drift, func(p piece) bool { return p.of.Kind == kindTable })
	if err := r.invalidate(s.tables, body); err != nil {
		return Report{}, unfinished(err)
	}
	if err := r.writeBody(ctx, f, body, s.unread); err != nil {
		return Report{}, unfinished(err)
	}
	// Only the tables are left to write, so an interrupt no longer stops the work.
	if err := r.writeTables(context.WithoutCancel(ctx), s.tables); err != nil {
		return Report{}, unfinished(err)
	}
	s.report.BytesFetched = f.fetched.Load()
	s.report.BytesWritten = totalOf(body) + totalOf(s.tables)
	s.report.BytesZeroed = totalOf(s.unread)
	return s.report, nil
}

// invalidate durably erases every partition table that firmware could find.
func (r *repair) invalidate(tables, body []piece) error {
	erase := slices.Clone(tables)
	if len(body) > 0 {
		// The target may have a backup GPT of its own where the image has none.
		last := body[len(body)-1]
		last.Span = last.Overlap(layout.Span{Offset: (r.size/r.sector - 1) * r.sector, Length: r.sector})
		if last.Length > 0 {
			erase = append(erase, last)
		}
	}
	for _, p := range erase {
		if _, err := r.m.WriteAt(make([]byte, p.Length), p.Offset); err != nil {
			return err
		}
	}
	return r.m.Sync()
}

func (r *repair) writeBody(ctx context.Context, f *fetcher, body, unread []piece) error {
	var zeroings, samples []piece
	for _, p := range unread {
		// Zero in steps, so that progress shows and an interrupt is noticed.
		for s := range cut(p.Span, 1<<30, nil, nil) {
			zeroings = append(zeroings, piece{s, p.of})
			samples = append(samples, piece{layout.Span{Offset: s.Offset, Length: min(s.Length, 64<<10)}, p.of})
		}
	}
	if err := r.write(ctx, "zeroing", f, zeroings); err != nil {
		return err
	}
	if err := r.write(ctx, "writing", f, body); err != nil {
		return err
	}
	written := append(samples, body...)
	return r.readBack(ctx, written, r.o.Progress.meter("reading back", totalOf(written)))
}

func (r *repair) write(ctx context.Context, stage string, f *fetcher, pieces []piece) error {
	advance := r.o.Progress.meter(stage, totalOf(pieces))
	return each(ctx, &r.memory, slices.Values(pieces), func(ctx context.Context, mem *scratch, p piece) error {
		defer advance(p.Length)
		if p.blank() {
			return r.m.Zero(p.Offset, p.Length)
		}
		plain, err := f.content(ctx, mem, p.of)
		if err == nil {
			_, err = r.m.WriteAt(plain, p.Offset)
		}
		return err
	})
}

// writeTables ends with the first sector, without which neither an MBR nor a GPT counts.
func (r *repair) writeTables(ctx context.Context, tables []piece) error {
	head := tables[0].of.Bytes
	first := min(r.sector, int64(len(head)))
	for _, p := range tables[1:] {
		if _, err := r.m.WriteAt(p.of.Bytes, p.Offset); err != nil {
			return err
		}
	}
	if _, err := r.m.WriteAt(head[first:], first); err != nil {
		return err
	}
	if err := r.m.Sync(); err != nil {
		return err
	}
	if _, err := r.m.WriteAt(head[:first], 0); err != nil {
		return err
	}
	return r.readBack(ctx, tables, func(int64) {})
}

func (r *repair) readBack(ctx context.Context, pieces []piece, advance func(int64)) error {
	if err := r.m.Sync(); err != nil {
		return err
	}
	wrong, err := compare(ctx, &r.memory, r.m, pieces, advance)
	if err == nil && len(wrong) > 0 {
		err = fmt.Errorf("the target did not keep what was written at byte %d, so it may be failing", wrong[0].Offset)
	}
	return err
}
