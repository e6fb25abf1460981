//go:build linux

package runner

import (
	"errors"
	"fmt"
	"os"
	"time"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
)

// takeOffer sees a job that the host offered through to its end.
func (t *task) takeOffer(c *uplink.Control, m wire.Message) {
	defer t.trimSoon()
	defer t.close()
	select {
	case t.slots <- struct{}{}:
	case <-c.Done():
		return
	case <-t.ctx.Done():
		return
	}
	delivered := t.runOffer(c, m)
	<-t.slots
	if delivered {
		t.leaveSpare()
	}
}

func (t *task) runOffer(c *uplink.Control, m wire.Message) (delivered bool) {
	if err := t.accept(c, m); err != nil {
		t.refuse(c, err)
		return false
	}
	c, resume, err := t.askToStart(c)
	if err != nil {
		t.Logf("run %s was not started: %v", t.id, err)
		return false
	}
	t.Logf("run %s: started", t.id)
	// A check on resets, which no run depends on. IDs have one length, and truncating would wait for the disk.
	if f, err := os.OpenFile(t.lastRunFile(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = f.WriteString(t.id)
		f.Close()
	}
	if err := t.execute(c, resume); err != nil {
		t.Logf("run %s: not delivered: %v", t.id, err)
		return false
	}
	t.Logf("run %s: %s", t.id, t.outcome.State)
	return true
}

// accept verifies the job, fetches its files and builds its sandbox.
func (t *task) accept(c *uplink.Control, m wire.Message) error {
	if err := m.Decode(&t.offer); err != nil {
		return err
	}
	verified, err := signing.Verify[job.Job](m.Data, c.Signers()...)
	if errors.Is(err, signing.ErrUnknownSigner) {
		return fmt.Errorf("%w; if the host has lost its old key, revoke this machine and invite it again", err)
	} else if err != nil {
		return err
	}
	switch j := verified.Predicate(); {
	case j.ID != t.id:
		return fmt.Errorf("it was signed as run %s", j.ID)
	case !job.MayRunOn(j.Machine, t.Identity.Name):
		return errors.New("it was signed for another machine")
	case j.Unconfined && !t.Unconfined:
		return errors.New("its runner does not permit unconfined jobs; start it with `playpen-runner --allow-unconfined`")
	}
	return t.prepare(jobOrder(verified), c.Link, c.Job(t.id))
}

// refuse tells the host why, unless the job is not at fault: then it goes back to the queue.
func (t *task) refuse(c *uplink.Control, cause error) {
	if t.ctx.Err() != nil {
		return
	}
	// A fetch that was cut fails this call too, so it refuses nothing.
	refusal := wire.Refusal{Reason: text.Clip(cause.Error(), 4000), WorkspaceGone: errors.Is(cause, errWorkspaceGone)}
	if c.Call(t.links, wire.New(wire.OpRefuse, t.id, refusal), nil) == nil {
		t.Logf("run %s: refused: %v", t.id, cause)
	}
}

// askToStart gets the host's durable yes. If the answer is lost it asks again under
// the same claim, since the host may have said yes and will then offer it to no one.
func (t *task) askToStart(c *uplink.Control) (_ *uplink.Control, resume wire.Resume, err error) {
	retry := backoff{logf: t.Logf, delay: 100 * time.Millisecond}
	for t.ctx.Err() == nil || err != nil {
		err = c.Call(t.links, wire.New(wire.OpStart, t.id, wire.Start{Claim: t.claim}), &resume)
		if err == nil || wire.IsFinal(err) || !retry.wait(t.links, err) {
			return c, resume, err
		}
		var cut error
		if c, cut = t.connection(); cut != nil {
			return nil, resume, cut
		}
	}
	return nil, resume, errCancelled
}
