package ledger

import (
	"time"

	"playpen/internal/protocol/job"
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
