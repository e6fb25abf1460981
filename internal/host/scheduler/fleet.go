package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
)

// A fleet says which machines could take a run, and why none does.
type fleet struct {
	machines *reset.Machines
	upgrades *upgrades
	// runners has the connection that takes work, by machine.
	runners map[string]*connection
	// chosen is when Place last chose each machine.
	chosen map[string]time.Time
}

// namesMachine reports whether the sender of r chose its machine, and not the host.
func namesMachine(r *job.Run) bool { return r.On != "" && !r.Picked }

// barred reports whether r is kept off m because an unconfined job may have taken m over.
func barred(m *reset.Machine, r *job.Run) bool { return !namesMachine(r) && m.Distrusted(r.Workspace) }

// available reports whether machine takes work now.
func (f *fleet) available(machine string) bool {
	return f.runners[machine] != nil && f.machines.Get(machine).Phase() == reset.InService
}

// expected reports whether machine takes work now, or will once it has been reset or upgraded.
func (f *fleet) expected(machine string) bool {
	phase := f.machines.Get(machine).Phase()
	return f.available(machine) || phase == reset.Resetting || phase == reset.InService && f.upgrades.holdsUp(machine)
}

// expectedFor reports whether machine could take r, now or after a reset that is due.
func (f *fleet) expectedFor(machine string, r *job.Run) bool {
	if !job.MayRunOn(r.On, machine) || !f.expected(machine) {
		return false
	}
	return namesMachine(r) || !f.machines.Get(machine).StaysDistrusted(r.Workspace)
}

// anyoneFor reports whether a machine that is connected or being reset could take r, now or later.
func (f *fleet) anyoneFor(r *job.Run) bool {
	if r.On != "" {
		return f.expectedFor(r.On, r)
	}
	for name := range f.machines.All() {
		if f.expectedFor(name, r) {
			return true
		}
	}
	return false
}

// anyUntried reports whether a connected machine that could take r has not declined it.
func (f *fleet) anyUntried(r *run) bool {
	for name := range f.runners {
		mayTake := job.MayRunOn(r.On, name) && f.available(name) && !barred(f.machines.Get(name), &r.Run)
		if mayTake && !slices.Contains(r.declined, name) {
			return true
		}
	}
	return false
}

// answersTo reports whether machine is among those that a Need's On means.
func (f *fleet) answersTo(machine, on string) bool {
	return job.MayRunOn(on, machine) || on != "" && f.machines.Get(machine).Pool() == on
}

func (f *fleet) isPool(name string) bool {
	for machine, m := range f.machines.All() {
		if m.Pool() == name && machine != name {
			return true
		}
	}
	return false
}

// takenOver returns a connected machine that could take r but for a takeover, or "".
func (f *fleet) takenOver(r *job.Run) string {
	for _, name := range slices.Sorted(maps.Keys(f.runners)) {
		if job.MayRunOn(r.On, name) && f.available(name) && barred(f.machines.Get(name), r) {
			return name
		}
	}
	return ""
}

// whyAlone says what r is waiting for while no machine could take it.
func (f *fleet) whyAlone(r *job.Run) string {
	limit := ""
	if r.Wait != job.NoWait {
		limit = " up to " + text.Duration(r.Wait)
	}
	if name := f.takenOver(r); name != "" {
		return fmt.Sprintf("waiting%s: %v", limit, refusal.TakenOver.With(refusal.Fields{"machine": name}))
	}
	return fmt.Sprintf("waiting%s for %s to connect", limit, cmp.Or(r.On, "a machine"))
}

// whyQueued names a reset or a workspace that is in r's way, unless other runs are too.
func (f *fleet) whyQueued(r *job.Run) (why string) {
	var held []string
	for name, m := range f.machines.All() {
		if f.expectedFor(name, r) {
			if m.Phase() == reset.InService && f.upgrades.holdsUp(name) {
				held = append(held, name)
				continue
			}
			if m.Takes(r.Workspace) && r.Live.InSandbox() {
				const format = "queued, as a workspace runs one cell and %d commands at a time; `playpen workspaces` lists them"
				return fmt.Sprintf(format, job.MaxCommands)
			} else if m.Takes(r.Workspace) {
				return "queued behind other runs"
			}
			held = append(held, name)
		}
	}
	slices.Sort(held)
	for _, name := range held {
		m := f.machines.Get(name)
		if m.Phase() == reset.Resetting {
			why = fmt.Sprintf("queued behind the reset of %s, which is %s", name, m.Progress().Outline())
		} else if f.upgrades.holdsUp(name) {
			why = fmt.Sprintf("queued until %s has upgraded its runner", name)
		} else if why == "" {
			why = fmt.Sprintf("queued until %s is reset; "+
				"the workspace %s has it until `playpen workspaces remove %[2]s`", name, m.Holder().Name)
		}
	}
	return why
}

// whyNobodyCame explains a run that has waited its time in vain.
func (f *fleet) whyNobodyCame(r *job.Run) error {
	waited := text.Duration(r.Wait)
	if name := f.takenOver(r); name != "" {
		return refusal.OnlyTakenOver.With(refusal.Fields{"machine": name, "waited": waited})
	}
	for name, m := range f.machines.All() {
		if m.Phase() == reset.Quarantined && f.answersTo(name, r.On) {
			return m.WhyQuarantined()
		}
	}
	if r.On != "" {
		return refusal.MachineOffline.With(refusal.Fields{"machine": r.On, "waited": waited})
	}
	return refusal.NoMachine.With(refusal.Fields{"waited": waited})
}
