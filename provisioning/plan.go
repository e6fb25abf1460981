package provisioning

import (
	"slices"

	"playpen/provisioning/internal/layout"
)

// plan returns what belongs in every byte of a disk of that size, in order. The disk is no smaller than d.
func (d document) plan(size int64) []*extent {
	plan := slices.Clone(d.Ranges)
	if size > d.Size {
		plan = append(plan, &extent{Kind: kindFree, Span: layout.Between(d.Size, size)})
		plan = d.moveGPT(plan, size)
	}
	// A backup GPT left in the last sector would bring old partitions back, so
	// that sector is never mere free space.
	if last := plan[len(plan)-1]; last.Kind == kindFree {
		at := max(last.Offset, (size/d.SectorSize-1)*d.SectorSize)
		plan = overlay(plan, &extent{Kind: kindZero, Span: layout.Between(at, size)})
	}
	return plan
}

// moveGPT puts the backup GPT, if there is one, at the end of a larger disk.
func (d document) moveGPT(plan []*extent, size int64) []*extent {
	size -= size % d.SectorSize
	head, backup, ok := layout.MoveGPT(plan[0].Bytes, d.SectorSize, size)
	old := backupIndex(plan)
	if !ok || old == 0 {
		return plan
	}
	moved := &extent{Kind: kindTable, Span: layout.Between(size-int64(len(backup)), size), Bytes: backup}
	// On a disk that is barely larger, the new place may cut into a chunk.
	inTheWay := func(e *extent) bool { return e.Kind == kindData && e.Overlap(moved.Span).Length > 0 }
	if moved.Offset <= plan[old].Offset || slices.ContainsFunc(plan, inTheWay) {
		return plan
	}
	plan[0] = &extent{Kind: kindTable, Span: plan[0].Span, Bytes: head}
	plan[old] = &extent{Kind: kindZero, Span: plan[old].Span}
	return overlay(plan, moved)
}

// backupIndex returns which of the ranges is the backup GPT, or 0 if none is.
func backupIndex(ranges []*extent) int {
	return 1 + slices.IndexFunc(ranges[1:], func(e *extent) bool { return e.Kind == kindTable })
}

// overlay puts top in place of what it covers, which must be zeros or free space.
func overlay(plan []*extent, top *extent) []*extent {
	from := slices.IndexFunc(plan, func(e *extent) bool { return e.End() > top.Offset })
	to := slices.IndexFunc(plan, func(e *extent) bool { return e.End() >= top.End() })
	parts := []*extent{
		{Kind: plan[from].Kind, Span: layout.Between(plan[from].Offset, top.Offset)},
		top,
		{Kind: plan[to].Kind, Span: layout.Between(top.End(), plan[to].End())},
	}
	return slices.Replace(plan, from, to+1, slices.DeleteFunc(parts, func(e *extent) bool { return e.Length == 0 })...)
}
