package ledger

import (
	"encoding/json"
	"strings"
	"time"

	"playpen/internal/protocol/job"
)

const resetsSchema = `
CREATE TABLE plans (name TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL) STRICT;
CREATE TABLE wear (name TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL) STRICT;
`

// The drivers under which a rescue system restores the machine.
const (
	// ManualDriver is also the driver of a machine that has no Plan.
	ManualDriver  = "manual"
	NetbootDriver = "netboot"
)

// A Plan says how and when a machine is reset. Only the operator's commands make one.
type Plan struct {
	Machine string `json:"machine"`
	// Pool is set for a machine that the host itself creates. It exists only while
	// the host runs, and has a new key after each reset.
	Pool string `json:"pool,omitempty"`

	Driver   string          `json:"driver"`
	Settings json.RawMessage `json:"settings,omitempty"`
	// Fenced is its owner's word that it can reach only the host. For a pool, the driver says that.
	Fenced bool `json:"fenced,omitempty"`

	When      job.Policy    `json:"when"`
	IdleAfter time.Duration `json:"idle_after,omitempty"`
	// Drain is how long results may hold up a reset once their job has ended.
	Drain time.Duration `json:"drain"`
	// Timeout is how long the driver has, and then how long the runner has to return.
	Timeout time.Duration `json:"timeout"`
	Made    time.Time     `json:"made"`
	// Baseline is when the image or snapshot was made, at the latest. A runner that comes
	// back remembering a later run was not reset.
	Baseline time.Time `json:"baseline"`
	// Accepted is when its owner last accepted the machine as it then was.
	Accepted time.Time `json:"accepted,omitzero"`
}

// DefaultPlan returns the Plan of a machine that has not been set up.
func DefaultPlan(machine string) Plan {
	return Plan{
		Machine: machine, Driver: ManualDriver, When: job.WhenAsked,
		IdleAfter: 10 * time.Second, Drain: 10 * time.Minute, Timeout: 10 * time.Minute,
	}
}

func (p Plan) save(tx *transaction) { tx.put("plans", p.Machine, p) }

// Plans returns all plans, by machine.
func (l *Ledger) Plans() ([]Plan, error) {
	return all(l, scanJSON[Plan], "SELECT record FROM plans ORDER BY name")
}

// PlansFor returns the plans of a pool, or of the machine of that name, in any letter
// case. A machine that has joined always has one. If there is none, the error is ErrNotFound.
func (l *Ledger) PlansFor(name string) (plans []Plan, _ error) {
	stored, err := l.Plans()
	for _, p := range stored {
		if strings.EqualFold(p.Machine, name) || p.Pool != "" && strings.EqualFold(p.Pool, name) {
			plans = append(plans, p)
		}
	}
	if err != nil || len(plans) > 0 {
		return plans, err
	}
	member, err := l.Members.Get(name)
	if err == nil && (member.Reader || member.Name == job.LocalMachine) {
		err = ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return []Plan{DefaultPlan(member.Name)}, nil
}

// History is what a machine has been through since its last reset. Only the host writes it.
type History struct {
	Machine string `json:"machine"`
	Runs    int    `json:"runs"`
	// Dirty says that one of them was unconfined or lost.
	Dirty bool `json:"dirty,omitempty"`
	// Dirtied is when the latest of those began or was lost.
	Dirtied time.Time `json:"dirtied,omitzero"`
	// TakenOver is when the first unconfined one began. From then on the machine gets only jobs that name it.
	TakenOver time.Time `json:"taken_over,omitzero"`
	// Holder is the workspace of the run that made a reset due, or else of the latest unconfined run.
	// Under a policy that resets the machine, it has the machine to itself until it is closed.
	Holder job.Workspace `json:"holder,omitzero"`
	// Unconfined says that its runner permitted such jobs when it last ran one of any kind.
	Unconfined bool `json:"unconfined,omitempty"`

	// Resetting is set from when work stops being offered until the runner is back.
	Resetting bool `json:"resetting,omitempty"`
	// Restored is the image that a stick has reported for that reset, so that the next host need not wait for it again.
	Restored string `json:"restored,omitempty"`
	// Failure is why the last reset failed. It keeps the machine in quarantine.
	Failure string    `json:"failure,omitempty"`
	Failed  time.Time `json:"failed,omitzero"`

	ResetTo  string       `json:"reset_to,omitempty"`
	ResetAt  time.Time    `json:"reset_at,omitzero"`
	ResetHow job.ResetHow `json:"reset_how,omitempty"`
}

// Under returns the history without what the machine's owner has since accepted in plan.
func (w History) Under(plan Plan) History {
	if plan.Accepted.After(w.Dirtied) {
		w.Dirty, w.TakenOver = false, time.Time{}
	}
	// Under any other driver a failure may mean that the driver is broken, so the quarantine stays.
	if plan.Driver == ManualDriver && plan.Accepted.After(w.Failed) {
		w.Failure = ""
	}
	return w
}

func (w History) save(tx *transaction) { tx.put("wear", w.Machine, w) }

// Histories returns the history of every machine that has any.
func (l *Ledger) Histories() (map[string]History, error) {
	records, err := all(l, scanJSON[History], "SELECT record FROM wear")
	histories := map[string]History{}
	for _, w := range records {
		if w.Dirty && w.Dirtied.IsZero() {
			if w, err = l.findDirtyCause(w); err != nil {
				return nil, err
			}
		}
		histories[w.Machine] = w
	}
	return histories, err
}
