package ledger

import (
	"database/sql"
	"encoding/json"
	"errors"

	"playpen/internal/protocol/job"
)

// Walk visits the runs that were added after the position from, oldest first, and returns
// the position that it reached. The start is 0. A position is invalid once runs have been forgotten.
func (l *Ledger) Walk(from int64, visit func(job.Run) error) (int64, error) {
	for {
		runs, err := all(l, func(rows *sql.Rows) (run job.Run, _ error) {
			var record []byte
			if err := rows.Scan(&from, &record); err != nil {
				return run, err
			}
			return run, json.Unmarshal(record, &run)
		}, "SELECT seq, record FROM runs WHERE seq > ? ORDER BY seq LIMIT 256", from)
		if err != nil || len(runs) == 0 {
			return from, err
		}
		for _, run := range runs {
			if err := visit(run); err != nil {
				return from, err
			}
		}
	}
}

// Forget is Apply for Change.Forget alone.
func (l *Ledger) Forget(ids ...string) error { return l.Apply(Change{Forget: ids}) }

func forget(tx *sql.Tx, ids []string) error {
	const remove = "DELETE FROM runs WHERE id = ? AND final RETURNING coalesce(record ->> 'machine', ''), stored"
	for _, id := range ids {
		if err := keepStart(tx, id); err != nil {
			return err
		}
		var machine string
		var stored int64
		err := tx.QueryRow(remove, id).Scan(&machine, &stored)
		if errors.Is(err, sql.ErrNoRows) {
			continue
		} else if err != nil {
			return err
		}
		if _, err := tx.Exec("DELETE FROM bundles WHERE id = ?", id); err != nil {
			return err
		}
		if err := charge(tx, machine, -stored); err != nil {
			return err
		}
	}
	return dropOldStarts(tx)
}

// Rebundle gives a run another bundle of the same statement.
func (l *Ledger) Rebundle(id string, bundle []byte) error {
	return l.Save(statement("UPDATE bundles SET bundle = ? WHERE id = ?", bundle, id))
}
