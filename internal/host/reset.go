package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// Fresh is a machine whose old state a driver has erased.
type Fresh struct {
	// To names the image or snapshot, for receipts.
	To string

	// The rest is for a machine that the host owns. Admit lets it join, Stop ends
	// it and waits, and Gone is closed once it has ended for any reason.
	Admit func() error
	Stop  func()
	Gone  <-chan struct{}
}

// A reset is one attempt to reset a machine. Host.mu guards it.
type reset struct {
	stage          job.ResetStage
	began, drained time.Time
	forced         bool
	// vouched is set when the operator says that the machine has been restored by hand.
	vouched bool
	cancel  context.CancelFunc
}

// beginReset stops offering the machine work, and resets it in the background.
func (h *Host) beginReset(m *machine) {
	if m.reset != nil || h.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithCancel(h.ctx)
	r := &reset{stage: job.Draining, began: time.Now(), cancel: cancel}
	m.reset, m.idle = r, nil
	wear := m.wear
	wear.Resetting = true
	recorded := h.save(wear)
	if s := h.waiting[m.plan.Machine]; s != nil {
		for _, l := range s.runs {
			if l.State == job.Queued {
				l.tellToStop()
				h.requeue(l)
			}
		}
	}
	h.touchAll()
	plan := m.plan
	h.work.Go(func() {
		defer cancel()
		to, err := "", recorded
		if err == nil {
			to, err = h.carryOut(ctx, m, r, plan)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if ctx.Err() == nil { // Otherwise it was called off, or the next host takes it up.
			h.endReset(m, to, err)
		}
	})
}

func (h *Host) carryOut(ctx context.Context, m *machine, r *reset, plan ledger.Plan) (to string, err error) {
	name := plan.Machine
	if err := h.await(ctx, func() bool { return !h.hasStarted(name) }); err != nil {
		return "", err
	}
	if plan.Driver == ledger.ManualDriver {
		h.Logf("%s is %s; run `playpen-reimage reset %[1]s` for the steps", name, job.ByHand)
		if err := h.await(ctx, func() bool { return h.enter(r, job.ByHand).vouched }); err != nil {
			return "", err
		}
	}
	fresh, err := h.erase(ctx, m, r, plan)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, plan.Timeout,
		fmt.Errorf("the driver succeeded, but no runner connected within %s; see that it starts at boot and has joined", text.Duration(plan.Timeout)))
	defer cancel()
	if fresh.Admit != nil {
		if err := fresh.Admit(); err != nil {
			return "", err
		}
	}
	var s *session
	var wear ledger.Wear
	err = h.await(ctx, func() bool {
		s, plan, wear = h.waiting[name], m.plan, m.wear // The baseline may have moved meanwhile.
		return s != nil || fresh.Stop != nil && m.stop == nil
	})
	if err != nil {
		return "", err
	}
	if s == nil {
		return "", errors.New("its virtual machine stopped before its runner connected")
	}
	if err := h.checkWasReset(plan, wear, s.lastRun); err != nil {
		return "", err
	}
	return fresh.To, nil
}

// erase has the driver put the machine back, and disowns all connections up to then.
func (h *Host) erase(ctx context.Context, m *machine, r *reset, plan ledger.Plan) (fresh Fresh, err error) {
	name := plan.Machine
	h.mu.Lock()
	if err = ctx.Err(); err != nil {
		h.mu.Unlock()
		return fresh, err
	}
	h.enter(r, job.Erasing).drained = time.Now()
	for _, w := range h.inhabited(name) {
		err = errors.Join(err, h.destroy(w, "%s was reset", name))
	}
	stop := m.stop
	m.stop = nil
	h.mu.Unlock()
	if stop != nil {
		stop()
	}
	if err != nil {
		return fresh, err
	}

	limited, cancel := context.WithTimeoutCause(ctx, plan.Timeout, fmt.Errorf("the driver did not finish within %s", text.Duration(plan.Timeout)))
	defer cancel()
	if fresh, err = h.Drive(limited, plan); err != nil {
		return fresh, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if ctx.Err() != nil {
		if fresh.Stop != nil {
			h.work.Go(fresh.Stop)
		}
		return fresh, ctx.Err()
	}
	m.erased = time.Now()
	h.Disconnect(name)
	if s := h.waiting[name]; s != nil {
		s.conn.Close()
		h.release(s)
	}
	if fresh.Stop != nil {
		h.own(m, fresh)
	}
	h.enter(r, job.Returning)
	return fresh, nil
}

// own sees that a machine ends with the host, and is replaced if it ends by itself.
func (h *Host) own(m *machine, fresh Fresh) {
	m.stop = fresh.Stop
	erased := m.erased
	h.work.Go(func() {
		defer fresh.Stop()
		select {
		case <-h.ctx.Done():
			return
		case <-fresh.Gone:
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.ctx.Err() == nil && m.stop != nil && m.erased.Equal(erased) {
			m.stop = nil
			h.loseAll(m.plan.Machine, "its virtual machine stopped during the run")
			if !m.quarantined() {
				h.beginReset(m)
			}
			h.fleetChanged.fire()
		}
	})
}

func (h *Host) endReset(m *machine, to string, failure error) {
	wear := ledger.Wear{Machine: m.wear.Machine, Unconfined: m.wear.Unconfined, ResetTo: to, ResetAt: time.Now().UTC()}
	if failure == nil {
		failure = h.save(wear)
	}
	if failure == nil {
		h.Logf("%s was reset to %s in %s", wear.Machine, to, time.Since(m.reset.drained).Round(time.Millisecond))
	} else {
		m.wear.Resetting, m.wear.Failure = false, text.Clip(failure.Error(), 1500)
		m.wear.Failed = m.sinceAccepted()
		h.Logf("%s", m.quarantine())
		if err := h.save(m.wear); err != nil { // Then the next host tries again.
			h.Logf("%s: %v", wear.Machine, err)
		}
	}
	h.touchAll() // Those that waited for this machine have not waited in vain until now.
	m.reset = nil
	h.touchAll()
	h.dispatch()
}

func (m *machine) quarantine() string {
	return fmt.Sprintf("%s is quarantined, as its reset failed: %s; then run `playpen-reimage reset %[1]s`", m.wear.Machine, m.wear.Failure)
}

func (h *Host) enter(r *reset, stage job.ResetStage) *reset {
	if r.stage != stage {
		r.stage = stage
		h.touchAll()
	}
	return r
}

// touchAll has every run's deadline and note worked out again, after a machine has changed.
func (h *Host) touchAll() {
	h.fleetChanged.fire()
	for _, l := range h.runs {
		if l.State == job.Queued && h.anyoneFor(l) {
			l.aloneSince = time.Now()
		}
		l.changed.fire()
		h.arm(l)
	}
}

// await returns once holds, which is called with Host.mu held, is true.
func (h *Host) await(ctx context.Context, holds func() bool) error {
	for {
		h.mu.Lock()
		ok, changed := holds(), h.fleetChanged.next()
		h.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (h *Host) hasStarted(machine string) bool {
	for _, l := range h.active {
		if l.Machine == machine {
			return true
		}
	}
	return false
}
