package ledger

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"playpen/internal/protocol/job"
)

// Add records a new run and the signed bundle that it came from, in one step with the other records.
func (l *Ledger) Add(run job.Run, bundle []byte, also ...Record) error {
	record, err := json.Marshal(run)
	if err != nil {
		return err
	}
	const insert = "INSERT INTO runs (id, final, stored, record) VALUES (?, ?, ?, ?)"
	return l.Save(append([]Record{
		statement(insert, run.ID, run.State.Final(), run.StoredBytes, string(record)),
		statement("INSERT INTO bundles VALUES (?, ?)", run.ID, bundle),
		recordFunc(func(tx *sql.Tx) error { return charge(tx, run.Machine, run.StoredBytes) }),
	}, also...)...)
}

// Update replaces a run's record, and in the same step its machine's usage and the other records.
func (l *Ledger) Update(run job.Run, also ...Record) error {
	record, err := json.Marshal(run)
	if err != nil {
		return err
	}
	return l.write(func(tx *sql.Tx) error {
		var before int64
		if err := tx.QueryRow("SELECT stored FROM runs WHERE id = ?", run.ID).Scan(&before); err != nil {
			return err
		}
		const update = "UPDATE runs SET final = ?, stored = ?, record = ? WHERE id = ?"
		if _, err := tx.Exec(update, run.State.Final(), run.StoredBytes, string(record), run.ID); err != nil {
			return err
		}
		return errors.Join(charge(tx, run.Machine, run.StoredBytes-before), saveAll(tx, also))
	})
}

// charge adds to a machine's usage.
func charge(tx *sql.Tx, machine string, bytes int64) error {
	if bytes == 0 {
		return nil
	}
	const add = "INSERT INTO usage VALUES (?, ?) ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes"
	return statement(add, machine, bytes).save(tx)
}

// Usage returns how many bytes of results a machine has stored.
func (l *Ledger) Usage(machine string) (int64, error) {
	return first(all(l, column[int64], "SELECT coalesce(sum(bytes), 0) FROM usage WHERE machine = ?", machine))
}

// Run returns the run with that ID, or ErrNotFound.
func (l *Ledger) Run(id string) (job.Run, error) {
	return first(all(l, scanJSON[job.Run], "SELECT record FROM runs WHERE id = ?", id))
}

// Bundle returns the signed job or script of a run.
func (l *Ledger) Bundle(id string) ([]byte, error) {
	return first(all(l, column[[]byte], "SELECT bundle FROM bundles WHERE id = ?", id))
}

// Find returns the run that a person means by an ID, the start of one, or "last".
func (l *Ledger) Find(name string) (job.Run, error) {
	prefix := strings.ToLower(name)
	query, args := "SELECT record FROM runs WHERE id >= ? AND id < ? LIMIT 2", []any{prefix, prefix + "~"}
	if prefix == "last" {
		query, args = "SELECT record FROM runs ORDER BY seq DESC LIMIT 1", nil
	}
	runs, err := all(l, scanJSON[job.Run], query, args...)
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
func (l *Ledger) Recent(limit int) ([]job.Run, error) {
	if limit == 0 {
		limit = -1
	}
	return all(l, scanJSON[job.Run], "SELECT record FROM runs ORDER BY seq DESC LIMIT ?", limit)
}

// Unfinished returns the runs that are not in a final state, oldest first.
func (l *Ledger) Unfinished() ([]job.Run, error) {
	return all(l, scanJSON[job.Run], "SELECT record FROM runs WHERE NOT final ORDER BY seq")
}
