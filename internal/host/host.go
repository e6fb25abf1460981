// Package host takes signed jobs, gives each to one machine, and sees it through to a receipt. Everything that a
// machine sends is treated as hostile. This package only wires together the parts in the folders below it.
package host

import (
	"context"
	"time"

	"playpen/internal/host/capture"
	"playpen/internal/host/control"
	"playpen/internal/host/delivery"
	"playpen/internal/host/ledger"
	"playpen/internal/host/loop"
	"playpen/internal/host/reset"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

type (
	// Captures takes disks from rescue sticks.
	Captures = capture.Captures
	// Fresh is a machine whose old state a driver has erased.
	Fresh = reset.Fresh
)

// CapturePrefix starts the bucket's ID of every capture, and of no run.
const CapturePrefix = capture.Prefix

// Options are the parts and settings of a Host.
type Options struct {
	Ledger *ledger.Ledger
	Share  share.Share
	Bucket bucket.Bucket
	// Embedded is the bucket on the host's own disk, which may be Bucket itself. It takes
	// what cannot reach Bucket or wait for it, and Bucket must find that there.
	Embedded bucket.Bucket
	// BucketRoute tells machines how to reach the two.
	BucketRoute wire.Bucket
	// Spool is a folder for the logs of unfinished runs.
	Spool string

	Trusted  signing.PublicKey
	Receipts *signing.Signer

	LostAfter     time.Duration
	MachineBudget int64
	WorkspaceIdle time.Duration
	// CheckSpace, if set, says why the disk is too full for new work.
	CheckSpace func() error

	// Drive carries out a plan, and returns once the machine's old state is erased.
	Drive func(context.Context, ledger.Plan) (Fresh, error)
	// Disconnect cuts all of a machine's connections, whatever they are used for. It must not wait.
	Disconnect func(machine string)
	// RunLocal runs the runner of job.LocalMachine until it exits or ctx ends.
	RunLocal func(ctx context.Context) error
	// LocalOnly leaves alone all runs but those of job.LocalMachine.
	LocalOnly bool

	Logf func(format string, args ...any)
}

// A Host is safe for concurrent use.
type Host struct {
	*scheduler.Scheduler
	loop     *loop.Loop
	machines *reset.Machines
}

// New takes up the unfinished runs and resets of the ledger.
func New(o Options) (*Host, error) {
	l := loop.New()
	machines := &reset.Machines{
		Loop: l, Ledger: o.Ledger, Drive: o.Drive, Disconnect: o.Disconnect, Disabled: o.LocalOnly, Logf: o.Logf,
		Golden: reset.Golden{Ledger: o.Ledger, Share: o.Share, Trusted: o.Trusted, Logf: o.Logf},
	}
	s, err := scheduler.New(scheduler.Options{
		Loop: l, Machines: machines,
		Control:    &control.Server{BucketRoute: o.BucketRoute, LostAfter: o.LostAfter, Logf: o.Logf},
		Deliveries: &delivery.Deliveries{Bucket: o.Bucket, Embedded: o.Embedded, Spool: o.Spool, Receipts: o.Receipts},
		Ledger:     o.Ledger, Share: o.Share, Trusted: o.Trusted,
		LostAfter: o.LostAfter, MachineBudget: o.MachineBudget, WorkspaceIdle: o.WorkspaceIdle,
		CheckSpace: o.CheckSpace, RunLocal: o.RunLocal, LocalOnly: o.LocalOnly, Logf: o.Logf,
	})
	if err != nil {
		l.Close()
		return nil, err
	}
	return &Host{Scheduler: s, loop: l, machines: machines}, nil
}

// Reset resets a machine, or joins the reset that is under way, and tells emit each
// stage. It returns when the runner is back. The reset goes on if ctx ends.
func (h *Host) Reset(ctx context.Context, name string, order job.ResetOrder, emit func(job.ResetStage) error) error {
	return h.machines.Reset(ctx, name, order, emit)
}

// Close stops all work. Unfinished runs stay in the ledger for the next Host.
func (h *Host) Close() { h.loop.Close() }
