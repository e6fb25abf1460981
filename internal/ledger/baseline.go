package ledger

import (
	"fmt"
	"time"
)

// Accept returns plan with the owner's word that the machine is fine as it now is. It saves nothing.
func (l *Ledger) Accept(plan Plan, now time.Time) (Plan, error) {
	unfinished, err := l.Unfinished()
	if err != nil {
		return plan, err
	}
	for _, run := range unfinished {
		if run.Machine == plan.Machine && run.Unconfined {
			return plan, fmt.Errorf("the unconfined run %s is still changing %s; wait for it, or run `playpen cancel %[1]s`",
				run.ID, run.Machine)
		}
	}
	plan.Baseline, plan.Accepted = now, now
	if plan.Made.IsZero() {
		plan.Made = now
	}
	return plan, nil
}

// GuessBaseline returns plan with a Baseline if it has none, and with what the owner
// has accepted of this one machine, which a pool's plan may not tell. It saves nothing.
func (l *Ledger) GuessBaseline(plan Plan, now time.Time) (Plan, error) {
	stored, err := all(l, scanJSON[Plan], "SELECT record FROM plans WHERE name = ?", plan.Machine)
	if err != nil {
		return plan, err
	}
	plan.Accepted = time.Time{}
	if len(stored) > 0 {
		plan.Accepted = stored[0].Accepted
	}
	if !plan.Baseline.IsZero() {
		return plan, nil
	}
	wear, err := l.Wear()
	plan.Baseline = wear[plan.Machine].Under(plan).BeforeTakeover(now)
	return plan, err
}
