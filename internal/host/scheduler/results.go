package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/host/control"
	"playpen/internal/host/delivery"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage/bucket"
)

// How a run is lost: for good, or so that what its machine sends later is still kept.
const forGood, mayReturn = true, false

// collect handles, off the loop, the messages that bring in a started run's results. A final answer ends the run.
func (c *connection) collect(m wire.Message) (reply any, err error) {
	if m.Op == wire.OpLog {
		err = c.s.deliveries.AppendLog(c.Session, m)
	} else {
		reply, err = c.receiveOutputs(m)
	}
	rejected, detached := wire.IsFinal(err), errors.Is(err, delivery.ErrTooMuchDeclared)
	if rejected || detached {
		c.s.loop.Run(func() {
			r := c.s.runs[m.Run]
			switch {
			case r == nil || r.Machine != c.Machine:
			case rejected:
				r.reject(err)
			case r.holder == c:
				r.enter(r.phase, nil)
			}
		})
	}
	return reply, err
}

// receiveOutputs goes to the loop only for its decisions. Names are checked and grants are made beside it.
func (c *connection) receiveOutputs(m wire.Message) (any, error) {
	withRun := func(f func(*run) error) error {
		return c.onLoop(func() error {
			if r := c.runs[m.Run]; r != nil && r.phase == started && r.Open() {
				return f(r)
			}
			return delivery.ErrNotAttached
		})
	}
	finish := func(r *run) error {
		r.finish(func(err error) { c.reply(m, nil, err) })
		return errAnswered
	}
	var d *delivery.Delivery
	var to bucket.Bucket
	var connections []job.Connection
	err := withRun(func(r *run) error {
		d = r.delivery
		if err := d.CheckTurn(m.Op); err != nil {
			return err
		}
		if m.Op == wire.OpFinish {
			return finish(r)
		}
		to, connections = r.bucket(), r.hostConnections()
		return nil
	})
	if err != nil {
		return nil, err
	}
	switch m.Op {
	case wire.OpDeclare:
		page, err := control.Decode[wire.Page](m)
		if err != nil {
			return nil, err
		}
		return nil, d.Declare(page)
	case wire.OpReport:
		report, err := control.Decode[wire.Report](m)
		if err != nil {
			return nil, err
		}
		commit := func(e job.Report) error {
			return withRun(func(r *run) error { return r.report(e, report.Whole) })
		}
		if err := d.Report(report, m.Data, connections, to, commit); err != nil {
			return nil, err
		}
		if report.Whole {
			return nil, withRun(finish)
		}
		return d.Grant(c.s.loop.Context(), to, 0)
	}
	request, err := control.Decode[wire.GrantRequest](m)
	if err != nil {
		return nil, err
	}
	return d.Grant(c.s.loop.Context(), to, request.From)
}

func (r *run) report(e job.Report, whole bool) error {
	used, err := r.s.Ledger.Runs.Usage(r.Machine)
	if err != nil {
		return err
	}
	// Runs that went side by side were promised the same room, so each may take what it was told.
	tooMuch := e.OutputBytes > r.room || used > r.s.MachineBudget+job.MaxOutputBytes
	if r.Reported.State == "" && e.OutputBytes > 0 && tooMuch {
		return overBudget(r.Machine, r.s.MachineBudget)
	}
	if whole { // No grant depends on it, and the machine keeps its results until the run's end is stored.
		return r.advanceWith(writeWithNext, e, time.Now())
	}
	return r.advance(e, time.Now())
}

// bucket returns where the run's machine uploads. A local VM reaches nothing but the host,
// and a machine that is to be reset has no time to wait for a bucket that is failing it.
func (r *run) bucket() bucket.Bucket {
	m := r.s.machines.Get(r.Machine)
	if m.Phase() == reset.Resetting && (r.machineTrouble != "" || r.bucketFault != "") {
		r.detour = true
	}
	if r.detour || m.Pool() != "" {
		return r.s.Embedded
	}
	return r.s.Bucket
}

// blameBucket tells the run's followers of a failure on the host's side, or with nil of its end.
func (r *run) blameBucket(err error) {
	r.bucketFault = ""
	if err != nil {
		r.bucketFault = text.Clip(err.Error(), 400)
	}
	r.publish()
}

func (r *run) reject(err error) {
	r.lose(forGood, "the results from %s were rejected: %v", r.Machine, err)
}

// finish has the run's results checked and sealed, and later calls done on the loop.
func (r *run) finish(done func(error)) {
	to := r.s.Bucket
	if r.detour {
		to = r.s.Embedded
	}
	givenUp := func() (lost bool) {
		r.s.loop.Run(func() { lost = r.deferredLoss != nil && r.deferredLoss.ForGood })
		return lost
	}
	r.seal(func(ctx context.Context, record job.Run) (delivery.End, error) {
		return r.delivery.SealResults(ctx, record, to, givenUp)
	}, func(err error) {
		switch {
		case wire.IsFinal(err):
			r.reject(err)
		case control.IsHostFailure(err):
			r.blameBucket(err)
		}
		done(err)
	})
}

// lose gives up on a started run, and keeps the output so far.
func (r *run) lose(final bool, format string, args ...any) {
	loss := job.Lose{Reason: fmt.Sprintf(format, args...), ForGood: final}
	if r.phase == sealing {
		if r.deferredLoss == nil || !r.deferredLoss.ForGood {
			r.deferredLoss = &loss
		}
		return
	}
	r.tellToStop()
	if r.State == job.Lost { // It came back late. Its receipt and the logs in it stand.
		if err := r.advance(job.Lose{Logs: r.Logs, ForGood: final}, time.Now()); err != nil {
			r.s.control.LogFor(r.Machine, "run %s: %v", r.ID, err)
		}
		r.drop()
		return
	}
	r.seal(func(ctx context.Context, record job.Run) (delivery.End, error) {
		return r.delivery.SealLoss(ctx, record, loss)
	}, func(err error) {
		if err != nil {
			r.retryEnd(err, func() { r.lose(final, "%s", loss.Reason) })
		}
	})
}

// seal has store put the run's logs and receipt in a bucket, off the loop, and only then records the run's end.
// It returns at once, and later calls done on the loop.
func (r *run) seal(store func(context.Context, job.Run) (delivery.End, error), done func(error)) {
	l, record := r.s.loop, r.Run
	if l.Stopping() {
		return
	}
	r.enter(sealing, r.holder)
	l.Go(func() {
		end, err := store(l.Context(), record)
		l.Run(func() {
			if err == nil {
				err = r.advance(end.Event, end.At)
			}
			r.enter(started, r.holder)
			loss := r.deferredLoss
			r.deferredLoss = nil
			done(err)
			switch {
			case r.phase == untracked:
			case loss != nil && r.Open():
				r.lose(loss.ForGood, "%s", loss.Reason)
			case err == nil:
				r.drop()
			default:
				r.clock.check() // A machine could beat the timer with its next try, and so never run out of time.
			}
		})
	})
}
