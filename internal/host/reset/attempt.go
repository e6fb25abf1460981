package reset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
)

// longestNetboot is the most that a reset over the network may take. A full restore of a hard disk takes hours,
// so there the plan's timeout is for each step.
const longestNetboot = 24 * time.Hour

// An attempt is one try at resetting a machine. It has its own goroutine, which changes state only on the loop.
type attempt struct {
	all     *Machines
	machine *Machine
	// plan is the machine's plan when the attempt began.
	plan   ledger.Plan
	cancel context.CancelFunc

	began, drained time.Time
	// forced and restoredByHand come from the operator's orders.
	forced, restoredByHand bool
	// touched says that the machine may have begun to restart into a rescue system.
	touched bool
	rescue  rescue
	current step
}

// begin stops offering the machine work, and resets it in the background.
func (ms *Machines) begin(m *Machine) {
	if m.phase == Resetting || ms.Loop.Stopping() {
		return
	}
	ms.work.WithdrawOffers(m.plan.Machine)
	ctx, cancel := context.WithCancel(ms.Loop.Context())
	a := &attempt{all: ms, machine: m, plan: m.plan, cancel: cancel, began: time.Now()}
	m.attempt, m.idle = a, nil
	history := m.history
	history.Resetting = true
	a.rescue.Image, a.rescue.ByStick = history.Restored, history.Restored != ""
	err := m.save(job.Draining, history)
	if err != nil {
		m.enter(job.Draining, m.history)
	}
	ms.Loop.Go(func() {
		var fresh driver.Fresh
		if err == nil {
			fresh, err = a.carryOut(ctx)
		}
		ms.Loop.Run(func() {
			if ctx.Err() == nil { // Otherwise it was called off, or the next host takes it up.
				a.end(fresh, err)
			}
		})
	})
}

// carryOut goes through the stages, and returns what the machine was reset to.
func (a *attempt) carryOut(ctx context.Context) (fresh driver.Fresh, err error) {
	ms, m, name := a.all, a.machine, a.plan.Machine
	if err := ms.Loop.Await(ctx, func() bool { return !ms.work.Busy(name) }); err != nil {
		return fresh, err
	}
	if a.plan.Driver == ledger.ManualDriver {
		ms.Logf("%s is %s; run `playpen-reimage reset %[1]s` for the steps", name, job.ByHand)
		err := ms.Loop.Await(ctx, func() bool {
			if m.attempt == a {
				m.enter(job.ByHand, m.history)
			}
			return a.restoredByHand || a.rescue.Image != ""
		})
		if err != nil {
			return fresh, err
		}
	}
	if fresh, err = a.erase(ctx); err != nil {
		return fresh, err
	}
	return fresh, a.awaitRunner(ctx, fresh)
}

// erase has the driver put the machine back, and disowns its key and all of its connections up to then.
func (a *attempt) erase(ctx context.Context) (driver.Fresh, error) {
	ms, m, name := a.all, a.machine, a.plan.Machine
	// By hand the machine has been restored already, so a key that has had no job may be that of its new life.
	var before ledger.Keys
	var err error
	if a.plan.Driver != ledger.ManualDriver {
		if before, err = ms.Ledger.Members.KeysOf(name); err != nil {
			return driver.Fresh{}, err
		}
	}
	var stopOld func()
	err = ms.Loop.Do(func() error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.drained = time.Now()
		m.enter(job.Erasing, m.history)
		stopOld, m.stopVM = m.stopVM, nil
		return ms.work.DestroyWorkspaces(name)
	})
	if stopOld != nil {
		stopOld()
	}
	if err != nil {
		return driver.Fresh{}, err
	}

	limit := a.plan.Timeout
	if a.plan.Driver == ledger.NetbootDriver {
		limit = max(limit, longestNetboot)
	}
	tooSlow := fmt.Errorf("the driver did not finish within %s", text.Duration(limit))
	limited, cancel := context.WithTimeoutCause(ctx, limit, tooSlow)
	defer cancel()
	fresh, err := ms.Drive(limited, a.plan, laptop{a})
	if err == nil && a.plan.Driver == ledger.NetbootDriver { // Its rescue system is running, so no new life has begun.
		before, err = ms.Ledger.Members.KeysOf(name)
	}
	if err != nil {
		return fresh, err
	}
	return fresh, ms.Loop.Do(func() error {
		if ctx.Err() != nil {
			if fresh.Stop != nil {
				ms.Loop.Go(fresh.Stop)
			}
			return ctx.Err()
		}
		if a.plan.Pool == "" { // A pool's machine has been given a new invitation instead.
			restored := ledger.Restored{Machine: name, Image: a.rescue.Image}
			if err := ms.Ledger.Members.EndLife(restored, before.Working); err != nil {
				return fmt.Errorf("its old key could not be revoked: %w", err)
			}
		}
		m.erased = time.Now()
		ms.Disconnect(name)
		ms.work.DropRunner(name)
		if fresh.Stop != nil {
			ms.supervise(m, fresh)
		}
		m.enter(job.Returning, m.history)
		return nil
	})
}

// awaitRunner waits for the runner of the erased machine, and checks that it remembers nothing from before.
func (a *attempt) awaitRunner(ctx context.Context, fresh driver.Fresh) error {
	ms, m := a.all, a.machine
	late := fmt.Errorf("the driver succeeded, but no runner connected within %s; %s",
		text.Duration(a.plan.Timeout), cmp.Or(fresh.IfLate, "check that the runner starts at boot and has joined"))
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	deadline := time.AfterFunc(a.plan.Timeout, func() { giveUp(late) })
	defer deadline.Stop()
	if fresh.Admit != nil {
		if err := fresh.Admit(); err != nil {
			return err
		}
	}
	var runner Runner
	var plan ledger.Plan
	var stickHeard time.Time
	err := ms.Loop.Await(ctx, func() bool {
		if a.rescue.stickHeard.After(stickHeard) { // The machine cannot restart until its owner takes the stick out.
			stickHeard = a.rescue.stickHeard
			deadline.Reset(a.plan.Timeout)
		}
		runner = ms.work.Runner(a.plan.Machine)
		plan = m.plan // The baseline may have moved since the attempt began.
		vmGone := fresh.Stop != nil && m.stopVM == nil
		return runner.IsConnected() || vmGone
	})
	if err != nil {
		return cmp.Or(ms.explainEarlierKey(a.plan), err)
	}
	if !runner.IsConnected() {
		return errors.New("its virtual machine stopped before its runner connected")
	}
	return ms.checkWasReset(ctx, plan, runner.LastRun)
}

// end puts the machine back in service, or in quarantine.
func (a *attempt) end(fresh driver.Fresh, failure error) {
	ms, m, name := a.all, a.machine, a.plan.Machine
	if failure == nil {
		clean := ledger.History{
			Machine: name, Unconfined: m.history.Unconfined,
			ResetTo: fresh.To, ResetAt: time.Now().UTC(), ResetHow: fresh.How,
		}
		failure = m.save(noReset, clean)
	}
	if failure == nil {
		ms.Logf("%s was reset to %s in %s", name, fresh.To, time.Since(a.drained).Round(time.Millisecond))
	} else {
		history := m.history
		history.Resetting, history.Restored = false, ""
		history.Failure, history.Failed = text.Clip(failure.Error(), 1500), m.nowSinceAccepted()
		m.enter(noReset, history)
		ms.Logf("%v", m.WhyQuarantined())
		if err := ms.Ledger.Save(history); err != nil { // Then the next host tries the reset again.
			ms.Logf("%s: %v", name, err)
		}
	}
	ms.work.Dispatch()
}

// supervise sees that a virtual machine ends with the host, and is replaced if it ends by itself.
func (ms *Machines) supervise(m *Machine, fresh driver.Fresh) {
	m.stopVM = fresh.Stop
	erased := m.erased
	ms.Loop.Go(func() {
		defer fresh.Stop()
		select {
		case <-ms.Loop.Context().Done():
			return
		case <-fresh.Gone:
		}
		ms.Loop.Run(func() {
			if ms.Loop.Stopping() || m.stopVM == nil || !m.erased.Equal(erased) {
				return // The host stopped it on purpose.
			}
			m.stopVM = nil
			ms.work.LoseRuns(m.plan.Machine, "its virtual machine stopped during the run")
			if m.phase != Quarantined {
				ms.begin(m)
			}
			ms.Loop.Notify()
		})
	})
}
