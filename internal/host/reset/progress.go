package reset

import (
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
)

// A step is the part of a stage that is under way.
type step struct {
	name        string
	done, total int64
	// first is what was done when the step was first seen, at the time began.
	first int64
	began time.Time
	left  time.Duration
}

// step begins a step that has no size.
func (a *attempt) step(name string) { a.advance(name, 0, 0) }

// advance notes how many bytes of a step are done, and works out the time left from its pace so far.
func (a *attempt) advance(name string, done, total int64) {
	total = max(total, 0)
	done = min(max(done, 0), total)
	s := &a.current
	if name != s.name || done < s.done {
		*s = step{name: name, first: done, began: time.Now()}
	}
	s.done, s.total, s.left = done, total, 0
	if done > s.first {
		seconds := time.Since(s.began).Seconds() * float64(total-done) / float64(done-s.first)
		s.left = time.Duration(min(seconds, 1e6) * float64(time.Second))
	}
	a.all.work.Advanced(a.plan.Machine)
	a.all.Loop.Notify()
}

// Meter returns the bytes of the step of a reset that is under way, if there is one that has any.
func (m *Machine) Meter() meter.Progress {
	if m.phase != Resetting || m.attempt.current.total == 0 {
		return meter.Progress{}
	}
	s := m.attempt.current
	return meter.Progress{Stage: "resetting " + m.plan.Machine, Done: s.done, Total: s.total}
}

// Progress returns how far the reset of a machine that is Resetting has come.
func (m *Machine) Progress() job.ResetProgress {
	s := m.attempt.current
	left := int64((s.left + time.Second - 1) / time.Second)
	return job.ResetProgress{Stage: m.stage, Step: s.name, Done: s.done, Total: s.total, SecondsLeft: left}
}
