package scheduler

import (
	"cmp"
	"errors"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

// Prune catches up with the operator's changes to the ledger: machines that have been
// revoked, whose runs it ends, and plans that are new.
func (s *Scheduler) Prune() error { return s.loop.Do(s.prune) }

func (s *Scheduler) prune() error {
	s.refresh() // The runs that lose their machine here start their wait for another only now.
	if err := s.machines.Load(); err != nil {
		return err
	}
	revoked := map[string]bool{}
	for _, r := range s.runs {
		name := cmp.Or(r.Machine, r.On)
		if _, known := revoked[name]; !known {
			revoked[name] = s.isRevoked(name)
		}
		switch {
		case !revoked[name]:
		case r.State == job.Queued:
			_ = r.refuse(refusal.MachineRevoked.With(refusal.Fields{"machine": name}))
		default:
			r.lose(forGood, "%s was revoked during the run", name)
		}
	}
	for _, w := range s.workspaces.byName {
		if w.Destroyed == "" && s.isRevoked(w.Machine) {
			_ = s.workspaces.destroy(w, w.Machine+" was revoked")
		}
	}
	s.sightings.forget(s.isRevoked)
	for _, c := range s.fleet.runners {
		s.upgrades.check(c)
	}
	s.refresh()
	s.dispatch()
	return nil
}

func (s *Scheduler) isRevoked(machine string) bool {
	if machine == "" || machine == job.LocalMachine {
		return false
	}
	_, err := s.Ledger.PlansFor(machine)
	return errors.Is(err, ledger.ErrNotFound)
}
