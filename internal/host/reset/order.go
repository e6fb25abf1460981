package reset

import (
	"context"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/loop"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

// Reset resets a machine, or joins the reset that is under way, and tells emit its progress.
// It returns when the runner is back. The reset goes on if ctx ends. Do not call it on the loop.
func (ms *Machines) Reset(
	ctx context.Context, name string, order job.ResetOrder, emit func(job.ResetProgress) error,
) error {
	var m *Machine
	var watched *attempt
	err := ms.Loop.Do(func() error {
		m = ms.Add(name)
		err := ms.obey(m, order)
		watched = m.attempt
		return err
	})
	if err != nil || order.Cancel {
		return err
	}
	var progress job.ResetProgress
	var over bool
	var outcome error
	hasMoved := func() bool {
		succeeded := !m.history.ResetAt.Before(watched.began)
		if m.attempt != nil && !succeeded {
			watched = m.attempt // If the plan has changed, the reset has begun again.
		}
		over = m.attempt != watched
		switch {
		case !over:
			moved := m.Progress() != progress
			progress = m.Progress()
			return moved
		case m.phase == Quarantined:
			outcome = m.WhyQuarantined()
		case !succeeded:
			outcome = refusal.ResetCalledOff.With(refusal.Fields{"machine": name})
		}
		return true
	}
	for {
		if err := ms.Loop.Await(ctx, hasMoved); err != nil {
			return err
		}
		if over {
			return outcome
		}
		if err := emit(progress); err != nil {
			return err
		}
	}
}

func (ms *Machines) obey(m *Machine, order job.ResetOrder) error {
	name := m.plan.Machine
	used := ms.work.UsedWorkspaces(name)
	switch {
	case ms.Disabled || ms.Loop.Stopping():
		return loop.ErrStopping
	case order.Cancel:
		return ms.callOff(m)
	case order.Done && m.plan.Driver != ledger.ManualDriver:
		return refusal.ResetNotByHand.With(refusal.Fields{"machine": name, "driver": m.plan.Driver})
	case len(used) > 0 && m.phase != Resetting && !order.Force:
		return refusal.ResetDestroysWorkspaces.With(refusal.Fields{"machine": name, "names": strings.Join(used, ", ")})
	}
	ms.begin(m)
	a := m.attempt
	a.restoredByHand = a.restoredByHand || order.Done
	if order.Force && !a.forced {
		a.forced, a.began = true, time.Now()
		ms.work.CancelRuns(name)
	}
	ms.work.Refresh()
	return nil
}

func (ms *Machines) callOff(m *Machine) error {
	name := m.plan.Machine
	untouched := m.stage == job.Draining || m.awaitsRescue() && !m.attempt.touched && m.attempt.rescue.Heard.IsZero()
	vmGone := m.plan.Pool != "" && m.stopVM == nil
	switch {
	case m.phase != Resetting:
		return refusal.NotResetting.With(refusal.Fields{"machine": name})
	case !untouched || vmGone:
		return refusal.ResetTooFar.With(refusal.Fields{"machine": name})
	case m.UsedUp():
		return refusal.ResetByPolicy.With(refusal.Fields{"machine": name, "policy": string(m.plan.When)})
	}
	history := m.history
	history.Resetting, history.Restored = false, ""
	if err := m.save(noReset, history); err != nil {
		return refusal.HostFailed.Because(err)
	}
	ms.work.Dispatch()
	return nil
}
