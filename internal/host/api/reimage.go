package api

import (
	"context"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// This file serves playpen-reimage until that uses the operator's client.

var ErrDown = socket.ErrDown

type Socket string

func (s Socket) Status(ctx context.Context) (hostapi.Status, error) {
	return socket.Client(s).Status(ctx)
}

func (s Socket) Prune(ctx context.Context) error {
	return socket.Client(s).Apply(ctx, ledger.Change{Revoke: []string{""}})
}

func (s Socket) Reset(ctx context.Context, machine string, order job.ResetOrder, report func(job.ResetStage)) error {
	return socket.Client(s).Reset(ctx, machine, order, report)
}

func (s Socket) Capture(ctx context.Context, m string, watch func(wire.CaptureState), use func(wire.CaptureState) error) error {
	return socket.Client(s).Capture(ctx, m, watch, use)
}
