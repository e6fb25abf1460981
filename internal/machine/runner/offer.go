//go:build linux

package runner

import (
	"errors"
	"fmt"
	"time"

	"playpen/internal/machine/uplink"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
)

// takeOffer sees a job that the host offered through to its end.
func (r *runner) takeOffer(t *task, c *uplink.Control, m wire.Message) {
	defer r.cache.TrimSoon()
	defer r.close(t)
	if err := r.read(t, c, m); err != nil {
		r.refuse(t, c, err)
		return
	}
	if t.order.Live.InSandbox() { // It takes no slot. The host keeps to the limit on a workspace's commands.
		r.runOffer(t, c)
		return
	}
	select {
	case r.slots <- struct{}{}:
	case <-c.Done():
		return
	case <-t.ctx.Done():
		return
	}
	delivered := r.runOffer(t, c)
	<-r.slots
	idle := len(r.tasks.ids()) == 1
	if delivered && idle && t.order.suitsPrebuilt() {
		r.prebuilt.build(r.jobs, r.sandboxSpec(t.order.LivePolicy(), t.packages), t.dir.Inputs(), t.offer.Content)
	}
}

func (r *runner) runOffer(t *task, c *uplink.Control) (delivered bool) {
	if err := r.prepare(t, c.Link, c.Job(t.id)); err != nil {
		r.refuse(t, c, err)
		return false
	}
	if t.order.Live.Action.HasStream() {
		t.openStream(c)
	}
	c, resume, err := r.askToStart(t, c)
	if err != nil {
		r.Logf("run %s was not started: %v", t.id, err)
		return false
	}
	r.Logf("run %s: started", t.id)
	if err := r.execute(t, c, resume); err != nil {
		r.Logf("run %s: not delivered: %v", t.id, err)
		return false
	}
	r.Logf("run %s: %s", t.id, t.ending.Outcome.State)
	return true
}

// read takes an offer in, and verifies its job.
func (r *runner) read(t *task, c *uplink.Control, m wire.Message) (err error) {
	if err := m.Decode(&t.offer); err != nil {
		return err
	}
	t.order, err = r.verify(m, c.Signers())
	if err == nil && t.order.Unconfined && r.heldGoldenKey.Load() {
		return errHeldGoldenKey
	}
	return err
}

// verify returns the order in an offer, if one of signers has signed it for this run and this machine may run it.
func (o Options) verify(offer wire.Message, signers []signing.PublicKey) (order, error) {
	verified, err := signing.Verify[job.Job](offer.Data, signers...)
	if errors.Is(err, signing.ErrUnknownSigner) {
		return order{}, fmt.Errorf("%w; if the host has lost its old key, "+
			"invite this machine again with `playpen invite --replace`, or rebuild its image and reset it", err)
	} else if err != nil {
		return order{}, err
	}
	switch j := verified.Predicate(); {
	case j.ID != offer.Run:
		return order{}, fmt.Errorf("it was signed as run %s", j.ID)
	case !job.MayRunOn(j.Machine, o.Identity.Name):
		return order{}, errors.New("it was signed for another machine")
	case j.Unconfined && !o.Unconfined:
		const advice = "give --allow-unconfined to its `playpen-runner`, or to the `playpen-reimage build` of its image; " +
			"for a pool, run `playpen-reimage setup` with --sandboxed-only=false"
		return order{}, errors.New("its runner does not permit unconfined jobs; " + advice)
	}
	return jobOrder(verified), nil
}

// refuse tells the host why, unless the job is not at fault: then it goes back to the queue.
func (r *runner) refuse(t *task, c *uplink.Control, cause error) {
	if t.ctx.Err() != nil {
		return
	}
	refusal := wire.Refusal{Reason: text.Clip(cause.Error(), 4000)}
	refusal.WorkspaceGone = errors.Is(cause, workdir.ErrWorkspaceGone)
	// A fetch that was cut fails this call too, so it refuses nothing.
	if c.Call(r.links, wire.New(wire.OpRefuse, t.id, refusal), nil) == nil {
		r.Logf("run %s: refused: %v", t.id, cause)
	}
}

// askToStart gets the host's durable yes. If the answer is lost it asks again under
// the same claim, since the host may have said yes and will then offer it to no one.
func (r *runner) askToStart(t *task, c *uplink.Control) (_ *uplink.Control, resume wire.Resume, err error) {
	if t.ctx.Err() != nil {
		return nil, resume, errCancelled
	}
	retry := uplink.Backoff{Logf: r.Logf, Delay: 100 * time.Millisecond}
	for {
		err = c.Call(r.links, wire.New(wire.OpStart, t.id, wire.Start{Claim: t.claim}), &resume)
		if err == nil || wire.IsFinal(err) || !retry.Wait(r.links, err) {
			return c, resume, err
		}
		if c, err = r.session.Await(r.links); err != nil {
			return nil, resume, err
		}
	}
}
