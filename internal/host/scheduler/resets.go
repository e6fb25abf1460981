package scheduler

import (
	"context"
	"errors"

	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/driver"
)

// Reset is reset.Machines.Reset.
func (s *Scheduler) Reset(
	ctx context.Context, name string, order job.ResetOrder, emit func(job.ResetProgress) error,
) error {
	return s.machines.Reset(ctx, name, order, emit)
}

// Machines returns the part that rescue systems report to.
func (s *Scheduler) Machines() *reset.Machines { return s.machines }

// Resets returns the progress of each reset that is under way, by machine.
func (s *Scheduler) Resets() map[string]job.ResetProgress {
	resets := map[string]job.ResetProgress{}
	s.loop.Run(func() {
		for name, m := range s.machines.All() {
			if m.Phase() == reset.Resetting {
				resets[name] = m.Progress()
			}
		}
	})
	return resets
}

// resetWork implements reset.Work.
type resetWork struct{ s *Scheduler }

func (w resetWork) Refresh()                    { w.s.refresh() }
func (w resetWork) Advanced(machine string)     { w.s.queue.publish(machine) }
func (w resetWork) Dispatch()                   { w.s.dispatch() }
func (w resetWork) DropRunner(machine string)   { w.s.fleet.dropRunner(machine) }
func (w resetWork) Busy(machine string) bool    { return len(startedOn(w.s.active, machine)) > 0 }
func (w resetWork) IsOpen(o job.Workspace) bool { return w.s.workspaces.isOpen(o) }

func startedOn(active map[string]*run, machine string) (runs []*run) {
	for _, r := range active {
		if r.Machine == machine {
			runs = append(runs, r)
		}
	}
	return runs
}

func (w resetWork) Runner(machine string) reset.Runner {
	c := w.s.fleet.runners[machine]
	if c == nil {
		return reset.Runner{}
	}
	runner := driver.Runner{Since: c.Opened, Heard: c.LastHeard(), Restarts: c.restarts}
	return reset.Runner{Runner: runner, LastRun: c.lastRun}
}

func (w resetWork) AskToRestart(machine string) {
	if c := w.s.fleet.runners[machine]; c != nil {
		c.Send(wire.New(wire.OpRestart, "", nil))
	}
}

// Wanted does not count the runs that the machine began itself, or it could put its reset off.
func (w resetWork) Wanted(machine string) bool {
	available := w.s.fleet.available(machine)
	if available && len(w.s.queue[machine])+len(w.s.queue[""]) > 0 {
		return true
	}
	for _, r := range w.s.active {
		mayComeHere := r.State == job.Queued && available && job.MayRunOn(r.On, machine)
		if !r.Keyboard && !r.State.Final() && (r.Machine == machine || mayComeHere) {
			return true
		}
	}
	return false
}

func (w resetWork) WithdrawOffers(machine string) {
	if c := w.s.fleet.runners[machine]; c != nil {
		c.withdraw(func(*run) bool { return true })
	}
}

func (w resetWork) CancelRuns(machine string) {
	for _, r := range startedOn(w.s.active, machine) {
		_ = r.cancel()
	}
}

func (w resetWork) LoseRuns(machine, reason string) {
	for _, r := range startedOn(w.s.active, machine) {
		r.lose(forGood, "%s: %s", machine, reason)
	}
}

func (w resetWork) UsedWorkspaces(machine string) (names []string) {
	for _, open := range w.s.workspaces.openOn(machine) {
		if open.Runs > 0 {
			names = append(names, open.Name)
		}
	}
	return names
}

func (w resetWork) DestroyWorkspaces(machine string) (err error) {
	for _, open := range w.s.workspaces.openOn(machine) {
		if open.Runs > 0 {
			err = errors.Join(err, w.s.workspaces.destroy(open, machine+" was reset"))
		}
	}
	return err
}
