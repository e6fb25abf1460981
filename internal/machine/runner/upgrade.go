//go:build linux

package runner

import (
	"context"
	"errors"
	"time"

	"playpen/internal/machine/upgrade"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// upgradeTo fetches and tries out a signed runner, and changes over to it once this one is idle.
// It tells the host only if it does not, since otherwise the new runner does.
func (r *runner) upgradeTo(c *uplink.Control, order wire.Upgrade) {
	r.upgrading.Lock()
	defer r.upgrading.Unlock()
	store := upgrade.In(r.Dir)
	if store.IsOnTrial() { // It has connected, or it would have no order.
		_ = store.Confirm()
	}
	candidate, err := store.Prepare(r.jobs, c.Link, r.Identity.Name, order.Pin)
	if err == nil {
		err = r.changeOver(c, candidate)
	}
	if err == nil || r.jobs.Err() != nil {
		return
	}
	if !errors.Is(err, upgrade.ErrSame) {
		r.Logf("cannot upgrade: %v", err)
		order.Error = text.Clip(err.Error(), 1000)
	}
	// After a cut this goes nowhere, and the host gives its order again.
	_ = c.Send(wire.New(wire.OpUpgraded, "", order))
}

// changeOver ends this runner in favour of the candidate. With a live workspace it does nothing.
func (r *runner) changeOver(c *uplink.Control, candidate upgrade.Candidate) (err error) {
	stage := func() bool {
		if len(r.live.IDs()) > 0 {
			return false
		}
		err = candidate.Stage()
		return err == nil
	}
	for err == nil && len(r.live.IDs()) == 0 && !c.IsCut() {
		if r.tasks.closeIfEmpty(stage) {
			r.Logf("changing over to the new runner")
			r.restart(ErrRestart)
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return err
}

// standTrial keeps this program if it is a new one and connects in time, and otherwise goes back to the one before.
func (r *runner) standTrial() {
	store := upgrade.In(r.Dir)
	if !store.IsOnTrial() {
		return
	}
	ctx, cancel := context.WithTimeout(r.jobs, upgrade.ConnectTimeout)
	defer cancel()
	_, err := r.session.Await(ctx)
	r.upgrading.Lock()
	defer r.upgrading.Unlock()
	switch {
	case !store.IsOnTrial() || r.jobs.Err() != nil:
		return
	case err == nil:
		err = store.Confirm()
	default:
		r.Logf("going back to the runner before this one, which has not connected")
		err = store.GiveUp("the new runner did not connect within " + text.Duration(upgrade.ConnectTimeout))
		r.restart(ErrRestart)
	}
	if err != nil {
		r.Logf("cannot record the upgrade: %v", err)
	}
}

// TryOut shows that this program can build a sandbox and speak with the host. It takes no job.
func TryOut(ctx context.Context, o Options) error {
	if _, err := openParts(o, ""); err != nil {
		return err
	}
	session := uplink.NewSession(o.Identity, func() wire.Hello { return wire.Hello{} },
		func(*uplink.Control, wire.Message) {})
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	go session.KeepConnected(ctx, o.Logf)
	_, err := session.Await(ctx)
	return err
}
