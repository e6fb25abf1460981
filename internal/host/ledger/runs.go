package ledger

import (
	"cmp"
	"fmt"
	"strings"

	"playpen/internal/protocol/job"
)

// Runs is the part of a Ledger that holds the runs, their bundles, and what their results take up.
type Runs struct{ l *Ledger }

// Add records a new run and the signed bundle that it came from, in one step with the other records.
func (r Runs) Add(run job.Run, bundle []byte, also ...Record) error {
	return r.l.write(func(tx *transaction) {
		tx.exec("INSERT INTO runs (id, final, stored, record) VALUES (?, ?, ?, ?)",
			run.ID, run.State.Final(), run.StoredBytes, tx.json(run))
		tx.exec("INSERT INTO bundles VALUES (?, ?)", run.ID, bundle)
		charge(tx, run.Machine, run.StoredBytes)
		saveAll(tx, also)
	})
}

// Update replaces a run's record, and in the same step its machine's usage and the other records.
func (r Runs) Update(run job.Run, also ...Record) error {
	return r.l.write(func(tx *transaction) {
		var before int64
		if !tx.scan([]any{&before}, "SELECT stored FROM runs WHERE id = ?", run.ID) {
			tx.err = cmp.Or(tx.err, ErrNotFound)
		}
		tx.exec("UPDATE runs SET final = ?, stored = ?, record = ? WHERE id = ?",
			run.State.Final(), run.StoredBytes, tx.json(run), run.ID)
		charge(tx, run.Machine, run.StoredBytes-before)
		saveAll(tx, also)
	})
}

// charge adds to a machine's usage.
func charge(tx *transaction, machine string, bytes int64) {
	if bytes != 0 {
		tx.exec("INSERT INTO usage VALUES (?, ?) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes",
			machine, bytes)
	}
}

// Usage returns how many bytes of results a machine has stored.
func (r Runs) Usage(machine string) (int64, error) {
	return first(all(r.l, column[int64], "SELECT coalesce(sum(bytes), 0) FROM usage WHERE machine = ?", machine))
}

// Get returns the run with that ID, or ErrNotFound.
func (r Runs) Get(id string) (job.Run, error) {
	return first(all(r.l, scanJSON[job.Run], "SELECT record FROM runs WHERE id = ?", id))
}

// Bundle returns the signed job or script of a run.
func (r Runs) Bundle(id string) ([]byte, error) {
	return first(all(r.l, column[[]byte], "SELECT bundle FROM bundles WHERE id = ?", id))
}

// Find returns the run that a person means by an ID, the start of one, or "last".
func (r Runs) Find(name string) (job.Run, error) {
	prefix := strings.ToLower(name)
	query, args := "SELECT record FROM runs WHERE id >= ? AND id < ? LIMIT 2", []any{prefix, prefix + "~"}
	if prefix == "last" {
		query, args = "SELECT record FROM runs ORDER BY seq DESC LIMIT 1", nil
	}
	runs, err := all(r.l, scanJSON[job.Run], query, args...)
	switch {
	case err != nil:
		return job.Run{}, err
	case len(runs) == 0 || name == "":
		return job.Run{}, fmt.Errorf("there is no run %q; `playpen runs` lists them", name)
	case len(runs) > 1:
		return job.Run{}, fmt.Errorf("%q fits both %s and %s; give more of the ID", name, runs[0].ID, runs[1].ID)
	default:
		return runs[0], nil
	}
}

// Recent returns the newest runs, newest first. A limit of 0 means all.
func (r Runs) Recent(limit int) ([]job.Run, error) {
	if limit == 0 {
		limit = -1
	}
	return all(r.l, scanJSON[job.Run], "SELECT record FROM runs ORDER BY seq DESC LIMIT ?", limit)
}

// Unfinished returns the runs that are not in a final state, oldest first.
func (r Runs) Unfinished() ([]job.Run, error) {
	return all(r.l, scanJSON[job.Run], "SELECT record FROM runs WHERE NOT final ORDER BY seq")
}

// Walk visits the runs that were added after the position from, oldest first, and returns
// the position that it reached. The start is 0. A position is invalid once runs have been forgotten.
func (r Runs) Walk(from int64, visit func(job.Run) error) (int64, error) {
	for {
		runs, err := all(r.l, scanFound, "SELECT seq, record FROM runs WHERE seq > ? ORDER BY seq LIMIT 256", from)
		if err != nil || len(runs) == 0 {
			return from, err
		}
		for _, run := range runs {
			from = run.Position
			if err := visit(run.Run); err != nil {
				return from, err
			}
		}
	}
}

// Rebundle gives a run another bundle of the same statement.
func (r Runs) Rebundle(id string, bundle []byte) error {
	_, err := r.l.db.Exec("UPDATE bundles SET bundle = ? WHERE id = ?", bundle, id)
	return err
}
