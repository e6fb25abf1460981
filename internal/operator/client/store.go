package client

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"playpen/internal/protocol/meter"
	"playpen/storage"
	"playpen/storage/share"
)

// store durably puts the content in the share. Remember saves the digests, and needs the share to be held still.
func (p *Pack) store(ctx context.Context, s share.Share) (remember func(), _ error) {
	batch, err := s.Blobs().Begin()
	if err != nil {
		return nil, err
	}
	defer batch.Discard()
	whole := p.digests.whole()
	var total int64
	for ref := range p.content {
		if _, ok := whole[ref]; !ok {
			total += ref.Size
		}
	}
	m := meter.Start(ctx, "storing", total)
	defer m.End()
	var copying errgroup.Group
	copying.SetLimit(4)
	for ref, from := range p.content {
		if _, ok := whole[ref]; ok {
			continue
		}
		copying.Go(func() error {
			err := m.Store(ctx, batch, from, ref)
			if errors.As(err, new(*storage.CorruptError)) {
				return fmt.Errorf("%s changed while it was being read; try again", from.name)
			}
			return err
		})
	}
	if err = copying.Wait(); err == nil {
		err = batch.Commit()
	}
	if err != nil {
		p.digests.forget()
		return nil, err
	}
	return func() { p.digests.save(s.Blobs(), whole) }, nil
}
