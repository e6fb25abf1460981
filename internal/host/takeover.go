package host

import (
	"fmt"
	"maps"
	"slices"

	"playpen/internal/protocol/job"
)

// An unconfined job may have taken its machine over. Until that machine is reset or its
// owner accepts it, the host sends it only the jobs whose sender asked for it by name.

// named reports whether the sender of l chose its machine, and not the host.
func (l *live) named() bool { return l.On != "" && !l.Picked }

// distrusted reports whether a takeover keeps a job of that workspace, or of none, off the
// machine unless the job names it. The workspace that took the machine over stays with it.
func (m *machine) distrusted(w job.Workspace) bool {
	isHolder := w.IsSet() && w == m.wear.Holder
	return !m.wear.TakenOver.IsZero() && !isHolder
}

// barred reports whether l is kept off the machine because of a takeover.
func (m *machine) barred(l *live) bool { return !l.named() && m.distrusted(l.Workspace) }

// resetDue reports whether a dirty machine will be reset without anyone asking for that anew.
func (m *machine) resetDue() bool { return m.reset != nil || m.plan.When != job.WhenAsked }

// outOfBounds reports whether the host must not pick machine for a job of that workspace, or of none.
func (h *Host) outOfBounds(machine string, w job.Workspace) bool {
	m := h.machines[machine]
	return m != nil && m.distrusted(w) && !m.resetDue()
}

// expectedFor reports whether machine could take l, now or after a reset that is due.
func (h *Host) expectedFor(machine string, l *live) bool {
	if !job.MayRunOn(l.On, machine) || !h.expected(machine) {
		return false
	}
	return l.named() || !h.outOfBounds(machine, l.Workspace)
}

// offeredUnconfined reports whether an unconfined job is on offer to s, and may start at any moment.
func (s *session) offeredUnconfined() bool {
	for _, l := range s.runs {
		if l.Unconfined && l.State == job.Queued {
			return true
		}
	}
	return false
}

// withdrawBarred takes back the offers that s may not have since an unconfined job started there.
func (h *Host) withdrawBarred(s *session) {
	for _, l := range s.runs {
		if l.State == job.Queued && h.machine(s.machine).barred(l) {
			l.tellToStop()
			h.requeue(l)
		}
	}
	h.touchAll()
}

// takeoverInTheWay explains why a job that names no machine cannot go to one that is
// connected. If a takeover is not the reason, it returns "".
func (h *Host) takeoverInTheWay(l *live) string {
	for _, name := range slices.Sorted(maps.Keys(h.waiting)) {
		if job.MayRunOn(l.On, name) && h.available(name) && h.machine(name).barred(l) {
			return explainTakeover(name)
		}
	}
	return ""
}

func explainTakeover(machine string) string {
	return fmt.Sprintf("%s has run an unconfined job, and takes only jobs that name it; add --on %[1]s, "+
		"reset it with `playpen-reimage reset %[1]s`, "+
		"or accept it as it is with `playpen-reimage setup --new-baseline %[1]s`", machine)
}
