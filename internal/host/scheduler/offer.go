package scheduler

import (
	"context"

	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

const (
	// maxEnclosed is how much content goes with an offer. A machine may have it already,
	// but sending so little takes less time than asking would.
	maxEnclosed = 32 << 10
	// maxPatched is the largest index that is read into memory to make a patch.
	maxPatched = 32 << 20
)

// CompleteOffer adds the job's bundle to m, and what content is small enough.
func (c *connection) CompleteOffer(m wire.Message) (_ wire.Message, err error) {
	var offer wire.Offer
	record, assigned := c.s.Assigned(c.Machine, m.Run)
	if assigned && m.Decode(&offer) == nil {
		wanted := []storage.Ref{record.Index, record.Stdin}
		if record.Index.Size <= maxEnclosed {
			wanted = append(wanted, c.s.contentOf(record.Index)...)
		} else if offer.Patch = c.patchTo(record.Index); offer.Patch != nil {
			wanted = append(wanted, offer.Patch.Content()...)
		}
		offer.Content = enclose(c.s.loop.Context(), c.s.Share.Blobs(), wanted)
		m = wire.New(m.Op, m.Run, offer)
	}
	m.Data, err = c.s.Ledger.Runs.Bundle(m.Run)
	return m, err
}

// contentOf returns the content of an index's files, or nil if it cannot be read. It may be called off the loop.
func (s *Scheduler) contentOf(index storage.Ref) (refs []storage.Ref) {
	if x, err := tree.Read(s.loop.Context(), s.Share.Blobs(), index); err == nil {
		for _, e := range x.Entries() {
			refs = append(refs, e.Content)
		}
	}
	return refs
}

// patchTo returns how index differs from the last large one, or nil if that is not at all or by too much.
func (c *connection) patchTo(index storage.Ref) *tree.Patch {
	last := c.lastIndex
	c.lastIndex = index
	if last.Size == 0 || last == index {
		return nil
	}
	base, baseErr := storage.ReadAll(c.s.loop.Context(), c.s.Share.Blobs(), last, maxPatched)
	next, nextErr := storage.ReadAll(c.s.loop.Context(), c.s.Share.Blobs(), index, maxPatched)
	if baseErr != nil || nextErr != nil {
		return nil
	}
	return tree.NewPatch(base, next, 2*maxEnclosed)
}

// enclose returns as much of the wanted content as fits in an offer. It leaves out what it cannot read.
// The machine then asks for that, and says what is wrong.
func enclose(ctx context.Context, blobs storage.Source, wanted []storage.Ref) (content [][]byte) {
	room, seen := int64(maxEnclosed), map[storage.Ref]bool{}
	for _, ref := range wanted {
		if ref.Size == 0 || ref.Size > room || seen[ref] {
			continue
		}
		if data, err := storage.ReadAll(ctx, blobs, ref, room); err == nil {
			content, room, seen[ref] = append(content, data), room-ref.Size, true
		}
	}
	return content
}
