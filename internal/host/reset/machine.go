package reset

import (
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

// A Phase is where a machine stands.
type Phase int

// The phases.
const (
	InService Phase = iota
	// Resetting means that a reset is under way. Machine.Stage says how far it has come.
	Resetting
	// Interrupted means that the ledger calls for a reset which this host has not begun.
	Interrupted
	// Quarantined means that the last reset failed.
	Quarantined
)

// noReset is the stage of a machine that is not Resetting.
const noReset job.ResetStage = ""

// forcedDrain is how long a machine has to deliver the runs that a forced reset has stopped.
const forcedDrain = 10 * time.Second

// A Machine is what the host knows of one between its connections. Use it only on the loop.
type Machine struct {
	all  *Machines
	plan ledger.Plan

	// Only enter changes these three, and ends the attempt.
	history ledger.History
	phase   Phase
	stage   job.ResetStage
	attempt *attempt

	// erased is when a driver last succeeded.
	erased time.Time
	// stopVM is set while a virtual machine that the host owns is running.
	stopVM func()
	// idle is set while the policy waits to see whether more work comes.
	idle *time.Timer
}

// enter makes every change of a machine's state.
func (m *Machine) enter(stage job.ResetStage, history ledger.History) {
	if stage == noReset && m.attempt != nil {
		m.all.work.Refresh() // The runs that were waiting for this reset start their own wait only now.
		m.attempt.cancel()
		m.attempt = nil
	}
	moved := stage != m.stage
	m.stage, m.history = stage, history
	switch {
	case stage != noReset:
		m.phase = Resetting
	case history.Failure != "":
		m.phase = Quarantined
	case history.Resetting:
		m.phase = Interrupted
	default:
		m.phase = InService
	}
	if moved && m.attempt != nil {
		m.attempt.current = step{}
	}
	if moved {
		m.all.work.Refresh()
	}
}

// save records history in the ledger, and only then enters the stage.
func (m *Machine) save(stage job.ResetStage, history ledger.History) error {
	err := m.all.Ledger.Save(history)
	if err == nil {
		m.enter(stage, history)
	}
	return err
}

// Phase returns where the machine stands.
func (m *Machine) Phase() Phase { return m.phase }

// Stage returns how far the reset of a machine that is Resetting has come.
func (m *Machine) Stage() job.ResetStage { return m.stage }

// Pool returns the pool of a virtual machine that the host owns, and otherwise "".
func (m *Machine) Pool() string { return m.plan.Pool }

// Plan returns how and when it is reset.
func (m *Machine) Plan() ledger.Plan { return m.plan }

// Holder returns the workspace that may go on using the machine after it has made a reset due.
func (m *Machine) Holder() job.Workspace { return m.history.Holder }

// ErasedSince reports whether a driver has erased the machine after t.
func (m *Machine) ErasedSince(t time.Time) bool { return t.Before(m.erased) }

// WhyQuarantined explains a machine that is Quarantined.
func (m *Machine) WhyQuarantined() error {
	return refusal.Quarantined.With(refusal.Fields{"machine": m.history.Machine, "reason": m.history.Failure})
}

// LastReset returns what a receipt says of a run that starts on the machine now.
func (m *Machine) LastReset() job.Reset {
	if m.history.ResetAt.IsZero() {
		return job.Reset{}
	}
	return job.Reset{To: m.history.ResetTo, At: m.history.ResetAt, How: m.history.ResetHow, RunsSince: m.history.Runs}
}

// UsedUp reports whether the policy allows no more work before a reset, other than the Holder's.
func (m *Machine) UsedUp() bool {
	return m.plan.When != job.WhenAsked && m.history.Dirty || m.plan.When == job.WhenEveryRun && m.history.Runs > 0
}

// Takes reports whether the policy lets a run of that workspace, or of none, start on the machine.
func (m *Machine) Takes(w job.Workspace) bool {
	return m.phase == InService && (!m.UsedUp() || w.IsSet() && w == m.history.Holder)
}

// RunsAlone reports whether run must have the machine to itself.
func (m *Machine) RunsAlone(run *job.Run) bool {
	return m.plan.When == job.WhenEveryRun || m.plan.When != job.WhenAsked && run.Unconfined
}

// Distrusted reports whether a job of that workspace, or of none, must name the machine in order to go there. That is
// so from when an unconfined job may have taken the machine over until it is reset or its owner accepts it.
// The workspace that took the machine over stays with it.
func (m *Machine) Distrusted(w job.Workspace) bool {
	isHolder := w.IsSet() && w == m.history.Holder
	return !m.history.TakenOver.IsZero() && !isHolder
}

// StaysDistrusted reports whether the machine is Distrusted, and no reset will end that unless someone asks for one.
func (m *Machine) StaysDistrusted(w job.Workspace) bool {
	return m.Distrusted(w) && m.phase != Resetting && m.plan.When == job.WhenAsked
}

// LikelyPermitsUnconfined guesses what the runner will say when it is back: what it said last, or what VMs usually say.
func (m *Machine) LikelyPermitsUnconfined() bool { return m.history.Unconfined || m.plan.Pool != "" }

// DrainDeadline returns when a machine that is Resetting must have delivered a run whose job ends at jobEnd.
// The job has its own time first, unless the reset is forced.
func (m *Machine) DrainDeadline(jobEnd time.Time) time.Time {
	if m.attempt.forced {
		return m.attempt.began.Add(min(m.plan.Drain, forcedDrain))
	}
	return later(jobEnd, m.attempt.began).Add(m.plan.Drain)
}

// AfterStart returns the machine's history once run has started on it.
func (m *Machine) AfterStart(run job.Run) ledger.History {
	h := m.history
	if !m.UsedUp() && (run.Unconfined || m.plan.When == job.WhenEveryRun) {
		h.Holder = run.Workspace
	}
	h.Runs++
	if run.Unconfined {
		h.Dirty, h.Dirtied = true, m.nowSinceAccepted()
		if h.TakenOver.IsZero() {
			h.TakenOver = run.Started
		}
	}
	return h
}

// AfterLoss returns the machine's history once it has lost a run.
func (m *Machine) AfterLoss() ledger.History {
	h := m.history
	h.Dirty, h.Dirtied, h.Holder = true, m.nowSinceAccepted(), job.Workspace{}
	return h
}

// nowSinceAccepted returns the present time, but none before the owner last accepted the machine.
// That way an acceptance never covers what came after it, even if the clock is set back.
func (m *Machine) nowSinceAccepted() time.Time { return later(time.Now(), m.plan.Accepted) }
