package resets

import (
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/protocol/job"
)

// lineInterval is how often a long step is reported where there is no terminal for a bar.
const lineInterval = 10 * time.Second

// A reporter shows how one machine's reset is going.
type reporter struct {
	machine string
	out     console.Printer
	bar     *progress.Bar
	last    job.ResetProgress
	nextDue time.Time
}

func (r *reporter) show(p job.ResetProgress) {
	newStage, newStep := p.Stage != r.last.Stage, p.Step != r.last.Step
	r.last = p
	if newStage || newStep {
		r.bar.Clear()
		r.nextDue = time.Time{}
	}
	if newStage && p.Stage != job.ByHand { // Then the steps to take are printed instead.
		r.out.Say("%s is %s", r.machine, p.Stage)
	}
	switch {
	case p.Step == "":
	case p.Total > 0 && console.IsTerminal(r.out.Stderr):
		r.bar.Update(p.Step, p.Done, p.Total)
	case p.Total == 0 && newStep, p.SecondsLeft > 0 && time.Now().After(r.nextDue):
		r.out.Say("%s: %s", r.machine, p)
		r.nextDue = time.Now().Add(lineInterval)
	}
}
