package ledger

import (
	"fmt"
	"time"

	"playpen/internal/protocol/job"
)

// Accept returns plan with a note that the owner accepts the machine as it now is. It saves nothing.
func (l *Ledger) Accept(plan Plan, now time.Time) (Plan, error) {
	if err := l.CheckNoUnconfined(plan.Machine); err != nil {
		return plan, err
	}
	plan.Baseline, plan.Accepted = now, now
	if plan.Made.IsZero() {
		plan.Made = now
	}
	return plan, nil
}

// CheckNoUnconfined returns an error while a machine has an unconfined run, or such a live workspace.
func (l *Ledger) CheckNoUnconfined(machine string) error {
	unfinished, err := l.Runs.Unfinished()
	if err != nil {
		return err
	}
	for _, run := range unfinished {
		if run.Machine == machine && run.Unconfined {
			return fmt.Errorf("the unconfined run %s is still changing %s; wait for it, or cancel it", run.ID, run.Machine)
		}
	}
	workspaces, err := l.Workspaces()
	for _, w := range workspaces {
		if w.Machine == machine && w.Live != nil && w.Live.Policy.Unconfined {
			return fmt.Errorf("the unconfined workspace %s may still be changing %s; run `playpen stop %[1]s` first",
				w.Name, w.Machine)
		}
	}
	return err
}

// GuessBaseline returns plan with a Baseline if it has none. It takes Accepted from this machine's
// stored plan, since plan may be a copy from another machine of the pool. It saves nothing.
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
	histories, err := l.Histories()
	plan.Baseline = now
	// What an unconfined job did is a part of the baseline only once the owner has accepted it.
	takenOver := histories[plan.Machine].Under(plan).TakenOver
	if !takenOver.IsZero() && !now.Before(takenOver) {
		plan.Baseline = takenOver.Add(-time.Nanosecond)
	}
	return plan, err
}

// findDirtyCause completes a record from an earlier release, which noted that a machine is dirty but not why.
// That counts as a takeover, unless the runs since the last reset show a lost run to be the only cause.
// A migration would not do, since that release's server may still be running when a newer command opens the ledger.
func (l *Ledger) findDirtyCause(w History) (History, error) {
	causes, err := all(l, scanJSON[job.Run], `
		SELECT record FROM runs WHERE record ->> 'machine' = ?
		AND (record ->> 'unconfined' OR record ->> 'state' = 'lost') ORDER BY seq`, w.Machine)
	if err != nil {
		return w, err
	}
	for _, run := range causes {
		if !run.Reset.At.Equal(w.ResetAt) {
			continue
		}
		w.Dirtied = run.Started
		if run.Unconfined && w.TakenOver.IsZero() {
			w.TakenOver = run.Started
		}
	}
	if w.Dirtied.IsZero() { // The cause has been forgotten.
		longAgo := time.Unix(0, 0)
		w.Dirtied, w.TakenOver = longAgo, longAgo
	}
	return w, nil
}
