//go:build linux

package runner

import (
	"context"

	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

// metered returns a context whose transfers the host hears of, for whoever follows the
// run there. A runner with no slots serves its own keyboard, which may be listening already.
func (t *task) metered(ctx context.Context) context.Context {
	if cap(t.slots) == 0 {
		return ctx
	}
	return meter.With(ctx, func(p meter.Progress) {
		t.mu.Lock()
		c := t.control
		t.mu.Unlock()
		if c != nil {
			_ = c.Send(wire.New(wire.OpProgress, t.id, p)) // The transfer notices a cut by itself.
		}
	})
}

func unpackMetered(ctx context.Context, index *tree.Index, dir string, src storage.Source) error {
	m := meter.Start(ctx, "fetching", index.Size())
	defer m.End()
	return index.Unpack(ctx, dir, m.Source(src))
}

func (t *task) startUploadMeter() *meter.Meter {
	var total int64
	for _, piece := range t.outputs.pieces {
		total += piece.Size
	}
	return meter.Start(t.metered(t.links), "uploading", total)
}
