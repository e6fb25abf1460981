// Package reset keeps each machine's plan and history, and resets it when the policy or the operator says so: it drains
// the machine, calls the driver, waits for the runner to return, and puts a machine whose reset failed in quarantine.
package reset

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/loop"
	"playpen/internal/protocol/job"
	"playpen/provisioning/driver"
	"playpen/signing"
	"playpen/storage/share"
)

// Work is what resets need of the scheduler. Its methods are called on the loop.
type Work interface {
	// Refresh works out every run's deadline and note again, and Dispatch makes the offers that are now possible.
	Refresh()
	Dispatch()
	// Advanced tells the runs that wait for a machine how far its reset has come.
	Advanced(machine string)

	// Runner describes the runner that takes work, and is the zero value if none is connected.
	Runner(machine string) Runner
	// AskToRestart asks that runner to restart its computer.
	AskToRestart(machine string)
	// DropRunner cuts that runner's connection, and takes all runs from it.
	DropRunner(machine string)

	// Wanted reports whether the operator has runs for the machine, and Busy whether any has started there.
	Wanted(machine string) bool
	Busy(machine string) bool
	WithdrawOffers(machine string)
	CancelRuns(machine string)
	LoseRuns(machine, reason string)

	IsOpen(job.Workspace) bool
	// UsedWorkspaces returns the names of those that a reset would destroy, and DestroyWorkspaces destroys them.
	UsedWorkspaces(machine string) []string
	DestroyWorkspaces(machine string) error
}

// A Runner is one that is connected.
type Runner struct {
	driver.Runner
	// LastRun is the last that it remembers.
	LastRun string
}

// Machines holds every Machine. Its methods must be called on the loop, unless they say otherwise.
type Machines struct {
	Loop   *loop.Loop
	Ledger *ledger.Ledger
	// Share holds the golden images, and Trusted signs them.
	Share   share.Share
	Trusted signing.PublicKey
	// Drive carries out a plan, and returns once the machine's old state is erased.
	Drive func(context.Context, ledger.Plan, driver.Laptop) (driver.Fresh, error)
	// Disconnect cuts all of a machine's connections, whatever they are used for. It must not wait.
	Disconnect func(machine string)
	// Disabled is for a host that leaves other machines alone. It loads no plan and resets nothing.
	Disabled bool
	Logf     func(format string, args ...any)

	work   Work
	byName map[string]*Machine
}

// Start names the scheduler. Call it first.
func (ms *Machines) Start(work Work) { ms.work, ms.byName = work, map[string]*Machine{} }

// Get returns the machine of that name. For an unknown name it returns one with no history, which it does not keep.
func (ms *Machines) Get(name string) *Machine {
	if m := ms.byName[name]; m != nil {
		return m
	}
	return &Machine{all: ms, plan: ledger.DefaultPlan(name), history: ledger.History{Machine: name}}
}

// Add is like Get, but keeps a new machine.
func (ms *Machines) Add(name string) *Machine {
	ms.byName[name] = ms.Get(name)
	return ms.byName[name]
}

// All yields the machines by name.
func (ms *Machines) All() iter.Seq2[string, *Machine] { return maps.All(ms.byName) }

// Remember takes in a history that is in the ledger.
func (ms *Machines) Remember(history ledger.History) {
	m := ms.Add(history.Machine)
	m.enter(m.stage, history)
}

// Load takes in the plans as the operator has left them. It begins the resets that were interrupted,
// and those of the host's own virtual machines that are not running as planned.
func (ms *Machines) Load() error {
	plans, planErr := ms.Ledger.Plans()
	histories, historyErr := ms.Ledger.Histories()
	if err := errors.Join(planErr, historyErr); err != nil || ms.Disabled {
		return err
	}
	planned := map[string]bool{}
	for _, p := range plans {
		planned[p.Machine] = true
	}
	for name, m := range ms.byName {
		// Revoking a machine deletes both of its records, and its name may since have been given to another.
		_, hasHistory := histories[name]
		hadPlan := !m.plan.Made.IsZero() || m.plan.Fenced
		lostHistory := !hasHistory && m.history != ledger.History{Machine: name}
		if !planned[name] && (hadPlan || lostHistory) {
			ms.forget(name, m)
		}
	}
	for name, history := range histories {
		if ms.byName[name] == nil {
			ms.Remember(history)
		}
	}
	for _, p := range plans {
		ms.adopt(p)
	}
	for _, m := range ms.byName {
		if m.history.Resetting {
			ms.begin(m)
		}
	}
	return nil
}

func (ms *Machines) adopt(p ledger.Plan) {
	m := ms.Add(p.Machine)
	changed := !m.plan.Made.Equal(p.Made)
	needsNewVM := p.Pool != "" && (m.stopVM == nil || !bytes.Equal(m.plan.Settings, p.Settings))
	m.plan = p
	if changed {
		m.enter(noReset, m.history)
	}
	if accepted := m.history.Under(p); accepted != m.history {
		m.enter(m.stage, accepted)
		_ = ms.Ledger.Save(accepted) // If this fails, the next host works it out from the plan again.
	}
	if changed && needsNewVM {
		if m.stopVM == nil {
			ms.work.LoseRuns(p.Machine, "its virtual machine stopped with playpen-serve")
		}
		ms.begin(m)
	}
}

func (ms *Machines) forget(name string, m *Machine) {
	m.enter(noReset, m.history)
	if m.stopVM != nil {
		ms.Loop.Go(m.stopVM)
	}
	m.stopVM, m.idle = nil, nil
	delete(ms.byName, name)
	ms.work.DropRunner(name)
}

// ApplyPolicies begins the resets that the machines' policies call for.
func (ms *Machines) ApplyPolicies() {
	for name, m := range ms.byName {
		if m.plan.When == job.WhenAsked || m.phase != InService {
			continue
		}
		if m.UsedUp() && !ms.work.IsOpen(m.history.Holder) {
			ms.begin(m)
		}
		resetsWhenIdle := func() bool { return m.plan.When == job.WhenIdle && m.phase == InService }
		if !resetsWhenIdle() || m.history.Runs == 0 || ms.work.Wanted(name) || len(ms.work.UsedWorkspaces(name)) > 0 {
			m.idle = nil
		} else if m.idle == nil {
			var timer *time.Timer
			timer = ms.Loop.After(m.plan.IdleAfter, func() {
				if m.idle == timer && resetsWhenIdle() {
					ms.begin(m)
				}
			})
			m.idle = timer
		}
	}
}
