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

const (
	errUnknown  = doubt("it holds neither ext4 nor swap")
	errReadOnly = doubt("it is marked read-only, so a hash or a signature may cover its free blocks")
)

// headerSize is enough of a volume's start to tell what it holds.
const headerSize = 64 << 10

// Free returns the space that ext4 and swap do not use, in order, in whole sectors,
// and clear of the table. It calls whole for each place that it left alone, with the reason.
// Whether something else on the disk covers that space is for a Coverage to tell.
func (t Table) Free(
	ctx context.Context, r io.ReaderAt, size, sector int64, whole func(where, why string),
) ([]Span, error) {
	parts, body := t.volumes(size), Between(t.Head.End(), size)
	if t.Backup.Length > 0 {
		body = Between(t.Head.End(), t.Backup.Offset)
	}
	var free []Span
	for _, p := range parts {
		spans, err := freeIn(ctx, io.NewSectionReader(r, p.Offset, p.Length), sector)
		if slices.ContainsFunc(parts, func(o Partition) bool { return o != p && o.Overlap(p.Span).Length > 0 }) {
			err = doubt("it overlaps another partition")
		} else if errors.Is(err, ErrCutShort) && p.Number > 0 {
			err = doubt("its file system is larger than it is")
		} else if err == nil && slices.Contains(t.readOnly, p.Number) {
			err = errReadOnly
		}
		if why, ok := errors.AsType[doubt](err); ok {
			whole(p.place(), string(why))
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

func freeIn(ctx context.Context, r *io.SectionReader, sector int64) ([]Span, error) {
	raid, err := findRAID(r, r.Size(), sector)
	if err != nil {
		return nil, err
	}
	if raid >= 0 {
		return nil, errRAID
	}
	start, err := read(r, 0, min(r.Size(), headerSize))
	if err != nil {
		return nil, err
	}
	if super := ext4Super(start); super != nil {
		return freeInExt4(ctx, r, super)
	}
	if page, size := swapSizes(start); size > 0 {
		return []Span{Between(page, min(r.Size(), size))}, nil
	}
	return nil, errUnknown
}

// swapSizes returns the page size and the whole size of the swap that starts with these bytes, or zeros.
func swapSizes(start []byte) (page, size int64) {
	// The header of swap fills a page. Hibernation puts another signature there.
	for _, page := range []int64{4 << 10, 16 << 10, 64 << 10} {
		if page <= int64(len(start)) && string(start[page-10:page]) == "SWAPSPACE2" && le.Uint32(start[1024:]) == 1 {
			return page, (int64(le.Uint32(start[1028:])) + 1) * page
		}
	}
	return 0, 0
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
