package layout

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
)

// maxFree bounds the spans of one file system. Past it, the shortest count as used.
const maxFree = 1 << 15

// A doubt is a reason to keep every byte of a file system.
type doubt string

func (d doubt) Error() string { return string(d) }

const errUnknown = doubt("it holds neither ext4 nor swap")

// Free returns the space that ext4 and swap do not use, in order, in whole sectors,
// and clear of the table. It tells whole of each place that it left alone, and why.
func (t Table) Free(ctx context.Context, r io.ReaderAt, size, sector int64, whole func(where, why string)) ([]Span, error) {
	parts, body := t.Partitions, Between(t.Head.End(), size)
	if t.Backup.Length > 0 {
		body = Between(t.Head.End(), t.Backup.Offset)
	} else if len(parts) == 0 {
		parts = []Partition{{Span: Span{0, size}}}
	}
	var free []Span
	for _, p := range parts {
		spans, err := freeIn(ctx, io.NewSectionReader(r, p.Offset, p.Length))
		if slices.ContainsFunc(parts, func(o Partition) bool { return o != p && o.Overlap(p.Span).Length > 0 }) {
			err = doubt("it overlaps another partition")
		} else if errors.Is(err, ErrCutShort) && p.Number > 0 {
			err = doubt("its file system is larger than it is")
		}
		if why, ok := errors.AsType[doubt](err); ok {
			where := "the disk"
			if p.Number > 0 {
				where = p.String()
			}
			whole(where, string(why))
			continue
		} else if err != nil {
			return nil, err
		}
		for _, s := range spans {
			s = Between((p.Offset+s.Offset+sector-1)/sector*sector, (p.Offset+s.End())/sector*sector)
			if s = s.Overlap(body); s.Length > 0 {
				free = append(free, s)
			}
		}
	}
	slices.SortFunc(free, func(a, b Span) int { return cmp.Compare(a.Offset, b.Offset) })
	return free, nil
}

func freeIn(ctx context.Context, r *io.SectionReader) ([]Span, error) {
	start, err := read(r, 0, min(r.Size(), 64<<10))
	if err != nil {
		return nil, err
	}
	if len(start) >= 2048 && le.Uint16(start[1024+0x38:]) == 0xEF53 {
		return freeInExt4(ctx, r, start[1024:2048])
	}
	// The header of swap fills a page. Hibernation puts another signature there.
	for _, page := range []int64{4 << 10, 16 << 10, 64 << 10} {
		if page <= int64(len(start)) && string(start[page-10:page]) == "SWAPSPACE2" && le.Uint32(start[1024:]) == 1 {
			return []Span{Between(page, min(r.Size(), (int64(le.Uint32(start[1028:]))+1)*page))}, nil
		}
	}
	return nil, errUnknown
}

// A spanList gathers ascending spans, joins neighbours, and stays within maxFree.
type spanList struct {
	spans    []Span
	shortest int64
}

func (l *spanList) add(s Span) {
	if n := len(l.spans); n > 0 && l.spans[n-1].End() == s.Offset {
		l.spans[n-1].Length += s.Length
		return
	}
	for len(l.spans) >= maxFree {
		l.shortest = max(2*l.shortest, 2048)
		l.spans = slices.DeleteFunc(l.spans, func(s Span) bool { return s.Length < l.shortest })
	}
	l.spans = append(l.spans, s)
}
