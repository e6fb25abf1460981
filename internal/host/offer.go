package host

import (
	"bytes"

	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

// maxEnclosed is how much content goes with an offer. A machine may have it already,
// but sending so little takes less time than asking would.
const maxEnclosed = 32 << 10

// completeOffer adds the job's bundle to m, and what content is small enough.
func (h *Host) completeOffer(s *session, m wire.Message) (_ wire.Message, err error) {
	var offer wire.Offer
	if run, ok := h.Assigned(s.machine, m.Run); ok && m.Decode(&offer) == nil {
		offer.Content = h.enclose(run.Index, run.Stdin)
		m = wire.New(m.Op, m.Run, offer)
	}
	m.Data, err = h.Ledger.Bundle(m.Run)
	return m, err
}

// enclose leaves out what it cannot read. The machine then asks for that, and says what is wrong.
func (h *Host) enclose(index, stdin storage.Ref) (content [][]byte) {
	room, blobs := int64(maxEnclosed), h.Share.Blobs()
	seen := map[storage.Ref]bool{}
	add := func(ref storage.Ref) {
		if ref.Size == 0 || ref.Size > room || seen[ref] {
			return
		}
		if data, err := storage.ReadAll(h.ctx, blobs, ref, room); err == nil {
			content, room, seen[ref] = append(content, data), room-ref.Size, true
		}
	}
	if add(index); len(content) == 0 {
		return nil
	}
	add(stdin)
	if x, err := tree.Read(h.ctx, storage.Stream(bytes.NewReader(content[0])), index); err == nil {
		for _, e := range x.Entries() {
			add(e.Content)
		}
	}
	return content
}
