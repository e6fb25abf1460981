package host

import (
	"bytes"
	"errors"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
)

// Connected returns the state of each machine that is not offline.
func (h *Host) Connected() map[string]job.MachineState {
	h.mu.Lock()
	defer h.mu.Unlock()
	states := map[string]job.MachineState{}
	for name := range h.waiting {
		states[name] = job.Idle
	}
	for name, m := range h.machines {
		if m.quarantined() {
			states[name] = job.Quarantined
		} else if !m.inService() {
			states[name] = job.Resetting
		}
	}
	for _, l := range h.active {
		if l.holder != nil {
			states[l.holder.machine] = job.Busy
		}
	}
	return states
}

// Prune catches up with the operator's changes to the ledger: machines that have been
// revoked, whose runs it ends, and plans that are new.
func (h *Host) Prune() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.prune()
}

func (h *Host) prune() error {
	h.touchAll() // The runs that lose their machine here have not waited in vain until now.
	if err := h.loadMachines(); err != nil {
		return err
	}
	revoked := map[string]bool{}
	for _, l := range h.runs {
		name := l.Machine
		if name == "" {
			name = l.On
		}
		if _, known := revoked[name]; !known {
			revoked[name] = h.revoked(name)
		}
		if !revoked[name] {
			continue
		}
		if l.State == job.Queued {
			_ = h.refuse(l, "%s was revoked", name)
		} else {
			h.lose(l, true, "%s was revoked during the run", name)
		}
	}
	for _, w := range h.workspaces {
		if w.Destroyed == "" && h.revoked(w.Machine) {
			_ = h.destroy(w, "%s was revoked", w.Machine)
		}
	}
	h.touchAll()
	h.dispatch()
	return nil
}

func (h *Host) revoked(machine string) bool {
	if machine == "" || machine == job.LocalMachine {
		return false
	}
	_, err := h.Ledger.PlansFor(machine)
	return errors.Is(err, ledger.ErrNotFound)
}

// loadMachines takes in the plans as the operator has left them, and takes up the
// resets that are owed: those that were interrupted, and those of owned machines
// that are not running as planned.
func (h *Host) loadMachines() error {
	plans, planErr := h.Ledger.Plans()
	wear, wearErr := h.Ledger.Wear()
	if err := errors.Join(planErr, wearErr); err != nil || h.LocalOnly {
		return err
	}
	planned := map[string]ledger.Plan{}
	for _, p := range plans {
		planned[p.Machine] = p
	}
	for name, m := range h.machines {
		_, worn := wear[name]
		// Revoking deletes both records, and the name may since have been given anew.
		if _, ok := planned[name]; !ok && (!m.plan.Made.IsZero() || !worn && m.wear != ledger.Wear{Machine: name}) {
			h.forget(name, m)
		}
	}
	for name, w := range wear {
		if h.machines[name] == nil {
			h.machine(name).wear = w
		}
	}
	for name, p := range planned {
		m := h.machine(name)
		changed, otherVM := !m.plan.Made.Equal(p.Made), m.stop == nil || !bytes.Equal(m.plan.Settings, p.Settings)
		if m.plan = p; changed && m.reset != nil {
			m.reset.cancel()
			m.reset = nil
		}
		if accepted := m.wear.Under(p); accepted != m.wear {
			m.wear = accepted
			_ = h.save(accepted) // If this fails, the next host works it out from the plan again.
		}
		if changed && otherVM && p.Pool != "" {
			if m.stop == nil {
				h.loseAll(name, "its virtual machine stopped with playpen-serve")
			}
			h.beginReset(m)
		}
	}
	for _, m := range h.machines {
		if m.wear.Resetting {
			h.beginReset(m)
		}
	}
	return nil
}

func (h *Host) forget(name string, m *machine) {
	if m.reset != nil {
		m.reset.cancel()
	}
	if m.stop != nil {
		h.work.Go(m.stop)
	}
	m.stop, m.reset = nil, nil
	delete(h.machines, name)
	if s := h.waiting[name]; s != nil {
		s.conn.Close()
		h.release(s)
	}
}

func (h *Host) loseAll(machine, reason string) {
	for _, l := range h.runs {
		if l.Machine == machine {
			h.lose(l, true, "%s: %s", machine, reason)
		}
	}
}
