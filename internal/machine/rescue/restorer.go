package rescue

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/storage/share"
)

// reportInterval is how often the host hears how far a restore has come.
const reportInterval = 500 * time.Millisecond

// A restorer restores disks from the host and tells it so. Whenever the network drops, it waits and tries again.
type restorer struct {
	session *uplink.Session
	out     console.Printer
	// draw, if set, shows progress.
	draw provisioning.Progress
}

// newRestorer keeps connecting to the host until ctx ends. Why it cannot goes to logf.
func newRestorer(ctx context.Context, id uplink.Identity, out console.Printer, logf func(string, ...any)) *restorer {
	session := uplink.NewSession(id, func() wire.Hello { return wire.Hello{} }, func(*uplink.Control, wire.Message) {})
	go session.KeepConnected(ctx, logf)
	return &restorer{session: session, out: out}
}

// retry calls try until it ends for another reason than a lost connection, or the host refuses this system's key.
func (r *restorer) retry(ctx context.Context, try func(*uplink.Control) error) error {
	for {
		c, err := r.session.Await(ctx)
		if err != nil {
			return err
		}
		err = try(c)
		if err == nil || ctx.Err() != nil || !errors.Is(c.Call(ctx, wire.New(wire.OpPing, "", nil), nil), uplink.ErrCut) {
			return err
		}
	}
}

func (r *restorer) call(ctx context.Context, op wire.Op, body, reply any) error {
	return r.retry(ctx, func(c *uplink.Control) error { return c.Call(ctx, wire.New(op, "", body), reply) })
}

// tell sends progress to the host, if that can be reached.
func (r *restorer) tell(p meter.Progress) {
	if c := r.session.Latest(); c != nil {
		_ = c.Send(wire.New(wire.OpRestoring, "", p))
	}
}

// restore makes disk equal to an image, and reports to the host how that has ended.
// Unless confirm is nil, it is asked once before anything is written.
func (r *restorer) restore(ctx context.Context, order job.Restore, disk Disk, confirm func() error) error {
	report := wire.Restored{Restore: order, Removable: disk.Removable}
	report.Disk = disk.Serial
	limiter := rate.NewLimiter(rate.Every(reportInterval), 1)
	progress := func(stage string, done, total int64) {
		if r.draw != nil {
			r.draw(stage, done, total)
		}
		if limiter.Allow() {
			r.tell(meter.Progress{Stage: stage, Done: done, Total: total})
		}
	}
	var declined error
	err := r.retry(ctx, func(c *uplink.Control) error {
		if declined != nil {
			return nil //nolint:nilerr // An error would have it tried again.
		}
		image, _, err := catalog.Open(c.Link, report.Image)
		if err != nil {
			return err
		}
		report.Image = share.Name{Base: image.Predicate().Name, Pin: image.Pin()}.String()
		var ask func() error
		if confirm != nil && !report.Confirmed {
			ask = func() error {
				declined = confirm()
				report.Confirmed = declined == nil
				return declined
			}
		}
		request := catalog.Request{Image: report.Image, Target: disk.Path, Quick: order.Quick, Progress: progress}
		return catalog.Restore(ctx, r.out, c.Link, request, ask)
	})
	if declined != nil {
		return declined
	} else if err != nil {
		return r.giveUp(ctx, err)
	}
	return r.call(ctx, wire.OpRestored, report, nil)
}

// giveUp tells the host why there will be no restore, and returns that reason.
func (r *restorer) giveUp(ctx context.Context, why error) error {
	_ = r.call(ctx, wire.OpRestored, wire.Restored{Error: why.Error()}, nil)
	return why
}
