package provisioning

import (
	"slices"

	"playpen/provisioning/internal/layout"
)

// A Report says how a disk differed from an image, and what a restore did about it.
type Report struct {
	// Size is that of the disk, which may be larger or smaller than the image.
	Size  int64 `json:"size"`
	Quick bool  `json:"quick"`
	// Identical says that all that was compared matched, before any repair.
	Identical bool    `json:"identical"`
	Drift     []Drift `json:"drift"`
	Ranges    []Range `json:"ranges"`

	BytesCompared int64 `json:"bytes_compared"`
	// BytesSkipped is what Quick left as it was.
	BytesSkipped int64 `json:"bytes_skipped"`
	// BytesFetched is the stored size of the chunks that were fetched to be written.
	BytesFetched int64 `json:"bytes_fetched"`
	// BytesWritten is what differed, and the partition tables.
	BytesWritten int64 `json:"bytes_written"`
	// BytesZeroed is free space that the device zeroed unread, so Drift omits it.
	BytesZeroed int64 `json:"bytes_zeroed"`
	// BytesLeftOut is the image's data, outside all partitions, that a smaller disk has no room for.
	BytesLeftOut int64 `json:"bytes_left_out"`
}

// Drift is how much of one place differs. A chunk counts in full if a byte of it does.
type Drift struct {
	Where string `json:"where"`
	// Partition is its number in the image, or 0 for another place.
	Partition int   `json:"partition"`
	Bytes     int64 `json:"bytes"`
	// FreeBytes is the part of Bytes that lies in free space.
	FreeBytes int64 `json:"free_bytes"`
}

// A Range is a run of bytes that differs.
type Range struct {
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
	Free   bool  `json:"free"`
}

func (d document) report(drift []piece) Report {
	r := Report{Identical: len(drift) == 0, Drift: []Drift{}, Ranges: []Range{}}
	for _, p := range drift {
		free := p.of.Kind == kindFree
		n := len(r.Ranges) - 1
		continuesLast := n >= 0 && r.Ranges[n].Free == free && r.Ranges[n].Offset+r.Ranges[n].Length == p.Offset
		if continuesLast {
			r.Ranges[n].Length += p.Length
		} else {
			r.Ranges = append(r.Ranges, Range{Offset: p.Offset, Length: p.Length, Free: free})
		}
		for s := p.Span; s.Length > 0; {
			where, number, end := d.place(s, p.of.Kind)
			r.count(Drift{Where: where, Partition: number, Bytes: end - s.Offset}, free)
			s = layout.Between(end, s.End())
		}
	}
	return r
}

// place says where s starts, and how far into s that place goes.
func (d document) place(s layout.Span, k kind) (where string, partition int, end int64) {
	switch {
	case k == kindTable && len(d.Partitions) > 0:
		return "partition table", 0, s.End()
	case s.Offset >= d.Size:
		return "beyond the image", 0, s.End()
	case len(d.Partitions) == 0:
		return "whole disk", 0, s.End()
	}
	end = s.End()
	for _, p := range d.Partitions {
		if p.Offset > s.Offset {
			end = min(end, p.Offset)
		} else if p.End() > s.Offset {
			return p.String(), p.Number, min(s.End(), p.End())
		}
	}
	return "outside partitions", 0, end
}

func (r *Report) count(more Drift, free bool) {
	i := slices.IndexFunc(r.Drift, func(d Drift) bool { return d.Where == more.Where })
	if i < 0 {
		i, r.Drift = len(r.Drift), append(r.Drift, Drift{Where: more.Where, Partition: more.Partition})
	}
	r.Drift[i].Bytes += more.Bytes
	if free {
		r.Drift[i].FreeBytes += more.Bytes
	}
}
