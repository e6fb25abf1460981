package host

import (
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
)

// A machine is what the host knows of one between its connections. Host.mu guards it.
type machine struct {
	plan ledger.Plan
	wear ledger.Wear
	// reset is the one under way, if any.
	reset *reset
	// erased is when a driver last succeeded. A connection from before then does not count.
	erased time.Time
	// stop ends a machine that the host owns.
	stop func()
	// idle is running while the policy waits to see whether more work comes.
	idle *time.Timer
}

func (h *Host) machine(name string) *machine {
	if h.machines[name] == nil {
		h.machines[name] = &machine{plan: ledger.DefaultPlan(name), wear: ledger.Wear{Machine: name}}
	}
	return h.machines[name]
}

// worn returns a machine's wear once a run has started on it.
func (h *Host) worn(run job.Run) ledger.Wear {
	m := h.machine(run.Machine)
	w := m.wear
	if !m.spent() && (run.Unconfined || m.plan.When == job.WhenEveryRun) {
		w.Holder = run.Workspace
	}
	w.Runs++
	if run.Unconfined {
		w.Dirty, w.Dirtied = true, m.sinceAccepted()
		if w.TakenOver.IsZero() {
			w.TakenOver = run.Started
		}
	}
	if s := h.waiting[run.Machine]; s != nil {
		w.Unconfined = s.unconfined
	}
	return w
}

// sinceAccepted returns the present time, but none before the owner last accepted the
// machine. So that word never covers what came after it, even if the clock is set back.
func (m *machine) sinceAccepted() time.Time { return later(time.Now(), m.plan.Accepted) }

// history returns what a receipt says of a run that starts on the machine now.
func (m *machine) history() job.Reset {
	if m.wear.ResetAt.IsZero() {
		return job.Reset{}
	}
	return job.Reset{To: m.wear.ResetTo, At: m.wear.ResetAt, RunsSince: m.wear.Runs}
}

// spent reports whether the policy allows no more work before a reset, other than the Holder's.
func (m *machine) spent() bool {
	return m.plan.When != job.WhenAsked && m.wear.Dirty || m.plan.When == job.WhenEveryRun && m.wear.Runs > 0
}

// inService reports whether the machine is neither being reset nor in quarantine.
func (m *machine) inService() bool {
	return m.reset == nil && !m.wear.Resetting && m.wear.Failure == ""
}

func (m *machine) quarantined() bool { return m.reset == nil && m.wear.Failure != "" }

// takes reports whether the policy lets a run of that workspace, or of none, start on the machine.
func (m *machine) takes(w job.Workspace) bool {
	return m.inService() && (!m.spent() || w.IsSet() && w == m.wear.Holder)
}

// solo reports whether l must have the machine to itself, so that none starts beside it.
func (m *machine) solo(l *live) bool {
	return m.plan.When == job.WhenEveryRun || m.plan.When != job.WhenAsked && l.Unconfined
}

// inhabited returns the workspaces that a reset of the machine would destroy.
func (h *Host) inhabited(machine string) (used []ledger.Workspace) {
	for _, w := range h.openOn(machine) {
		if w.Runs > 0 {
			used = append(used, w)
		}
	}
	return used
}

// review begins the resets that the policies call for.
func (h *Host) review() {
	for name, m := range h.machines {
		if m.plan.When == job.WhenAsked || !m.inService() {
			continue
		}
		if _, held := h.open(m.wear.Holder); m.spent() && !held {
			h.beginReset(m)
		}
		switch idle := m.plan.When == job.WhenIdle && m.inService() && m.wear.Runs > 0 && !h.wanted(name); {
		case idle && m.idle == nil:
			var timer *time.Timer
			timer = time.AfterFunc(m.plan.IdleAfter, func() {
				h.mu.Lock()
				defer h.mu.Unlock()
				if m.idle == timer && h.machines[name] == m && m.plan.When == job.WhenIdle && m.inService() {
					h.beginReset(m)
				}
			})
			m.idle = timer
		case !idle:
			m.idle = nil
		}
	}
}

// wanted reports whether the operator has work for a machine. Its own runs do not
// count, or it could put its reset off.
func (h *Host) wanted(machine string) bool {
	if h.available(machine) && len(h.queue[machine])+len(h.queue[""]) > 0 {
		return true
	}
	for _, l := range h.active {
		if !l.Keyboard && !l.State.Final() && (l.Machine == machine || l.State == job.Queued && h.available(machine) && job.MayRunOn(l.On, machine)) {
			return true
		}
	}
	return len(h.inhabited(machine)) > 0
}
