package scheduler

import (
	"bytes"
	"context"

	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

// maxEnclosed is how much content goes with an offer. A machine may have it already,
// but sending so little takes less time than asking would.
const maxEnclosed = 32 << 10

// CompleteOffer adds the job's bundle to m, and what content is small enough.
func (c *connection) CompleteOffer(m wire.Message) (_ wire.Message, err error) {
	var offer wire.Offer
	record, assigned := c.s.Assigned(c.Machine, m.Run)
	if assigned && m.Decode(&offer) == nil {
		offer.Content = enclose(c.s.loop.Context(), c.s.Share.Blobs(), record.Index, record.Stdin)
		m = wire.New(m.Op, m.Run, offer)
	}
	m.Data, err = c.s.Ledger.Runs.Bundle(m.Run)
	return m, err
}

// enclose leaves out what it cannot read. The machine then asks for that, and says what is wrong.
func enclose(ctx context.Context, blobs storage.Source, index, stdin storage.Ref) (content [][]byte) {
	room, seen := int64(maxEnclosed), map[storage.Ref]bool{}
	add := func(ref storage.Ref) {
		if ref.Size == 0 || ref.Size > room || seen[ref] {
			return
		}
		if data, err := storage.ReadAll(ctx, blobs, ref, room); err == nil {
			content, room, seen[ref] = append(content, data), room-ref.Size, true
		}
	}
	add(index)
	if len(content) == 0 {
		return nil
	}
	add(stdin)
	if x, err := tree.Read(ctx, storage.Stream(bytes.NewReader(content[0])), index); err == nil {
		for _, e := range x.Entries() {
			add(e.Content)
		}
	}
	return content
}
