package ledger

import (
	"time"

	"playpen/internal/protocol/job"
	"playpen/storage/share"
)

// A Workspace is the host's record of one.
type Workspace struct {
	job.Workspace
	Machine string `json:"machine"`
	// Runs counts the runs that have started in it. Until one has, it holds nothing.
	Runs     int       `json:"runs"`
	Created  time.Time `json:"created"`
	LastUsed time.Time `json:"last_used"`
	// Destroyed says what became of it, unless it was removed. The record stays, so
	// that using the name is an error and not an empty folder.
	Destroyed string `json:"destroyed,omitempty"`
	// Labels are those that it was started with, which each of its runs has too.
	Labels job.Labels `json:"labels,omitempty"`
	// Scratch says that it is removed as soon as nobody uses it.
	Scratch bool `json:"scratch,omitempty"`

	// Starts is how often it has been started, and Live is set from a start until it is stopped.
	Starts int   `json:"starts,omitempty"`
	Live   *Live `json:"live,omitempty"`
}

// Live is the record of a workspace's present start. It is replaced, and never changed in place.
type Live struct {
	Policy job.LivePolicy `json:"policy"`
	// Since is when its sandbox was ready. It is zero until then.
	Since time.Time `json:"since,omitzero"`
	// Named says that the user chose its machine, so that its commands count as naming that too.
	Named bool `json:"named,omitempty"`
}

func (w Workspace) save(tx *transaction) { tx.put("workspaces", w.Name, w) }

// Workspaces returns all workspaces, by name.
func (l *Ledger) Workspaces() ([]Workspace, error) {
	return all(l, scanJSON[Workspace], "SELECT record FROM workspaces ORDER BY name")
}

// RemoveWorkspace forgets the workspace of that name in any letter case, or returns ErrNotFound.
func (l *Ledger) RemoveWorkspace(name string) error {
	_, err := first(all(l, column[string], "DELETE FROM workspaces WHERE name = ? RETURNING name", name))
	return err
}

// StopWorkspace records that the workspace of that name is not live, or returns ErrNotFound.
func (l *Ledger) StopWorkspace(name string) (Workspace, error) {
	const stop = "UPDATE workspaces SET record = json_remove(record, '$.live') WHERE name = ? RETURNING record"
	return first(all(l, scanJSON[Workspace], stop, name))
}

// LivePackages returns the pinned names of the wheel sets and the containers that live workspaces were started with.
func (l *Ledger) LivePackages() (pinned []share.Name, _ error) {
	workspaces, err := l.Workspaces()
	for _, w := range workspaces {
		if w.Live == nil {
			continue
		}
		for _, text := range []string{w.Live.Policy.Wheels, w.Live.Policy.Container} {
			if name, err := share.ParseName(text); err == nil {
				pinned = append(pinned, name)
			}
		}
	}
	return pinned, err
}
