//go:build linux

package live

import (
	"cmp"
	"context"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// attachTimeout is how long the sender of a job has to open its stream.
const attachTimeout = 30 * time.Second

// serveStream lets the holder of the job's key in, and hands the tunnel to serve. That is closed when ctx ends.
func (e *execution) serveStream(
	ctx context.Context, serve func(context.Context, *wire.Tunnel) (sandbox.Exit, error),
) (sandbox.Exit, error) {
	defer e.Stream.Close()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		select {
		case <-e.box.Done():
			stop(e.box.Err())
		case <-ctx.Done():
		}
		e.Stream.Close()
	}()
	tooLate := time.AfterFunc(attachTimeout, func() { e.Stream.Close() })
	tunnel, err := wire.AcceptTunnel(e.Stream, e.Live.Key)
	tooLate.Stop()
	if err != nil {
		reason := "nobody opened the connection with the key that was signed for it"
		return sandbox.Exit{Status: job.ExitPlaypen, Reason: reason}, context.Cause(ctx)
	}
	defer tunnel.Close()
	exit, err := serve(ctx, tunnel)
	return exit, cmp.Or(err, context.Cause(ctx))
}
