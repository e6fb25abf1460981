package ledger

import (
	"errors"
	"time"

	"playpen/storage"
)

// goldenSchema holds what the host needs to notice a reset that did nothing.
const goldenSchema = `
CREATE TABLE built_images (index_digest BLOB PRIMARY KEY) STRICT;
CREATE TABLE forgotten_runs (id TEXT PRIMARY KEY, machine TEXT NOT NULL, started TEXT NOT NULL) STRICT;
`

// IsBuilt reports whether the image with that index was built, and not captured.
// If so, the runner in it remembers no run.
func (l *Ledger) IsBuilt(index storage.Digest) (bool, error) {
	return first(all(l, column[bool], "SELECT count(*) > 0 FROM built_images WHERE index_digest = ?", index[:]))
}

// keptStarts is how many forgotten runs of each machine keep their start. A runner
// remembers one of its latest runs, and has at most 64 at a time.
const keptStarts = 100

// forget removes the runs that have ended, but keeps when the latest of each machine began.
func forget(tx *transaction, ids []string) {
	if len(ids) == 0 {
		return
	}
	for _, id := range ids {
		tx.exec(`
			INSERT OR REPLACE INTO forgotten_runs SELECT id, record ->> 'machine', record ->> 'started' FROM runs
			WHERE id = ? AND final AND record ->> 'started' IS NOT NULL AND record ->> 'machine' IS NOT NULL`, id)
		const remove = "DELETE FROM runs WHERE id = ? AND final RETURNING coalesce(record ->> 'machine', ''), stored"
		var machine string
		var stored int64
		if tx.scan([]any{&machine, &stored}, remove, id) {
			tx.exec("DELETE FROM bundles WHERE id = ?", id)
			charge(tx, machine, -stored)
		}
	}
	tx.exec(`
		DELETE FROM forgotten_runs WHERE id IN (
			SELECT id FROM (
				SELECT id, row_number() OVER (PARTITION BY machine ORDER BY julianday(started) DESC) AS newest
				FROM forgotten_runs)
			WHERE newest > ?)`, keptStarts)
}

// StartOf returns when a run began, or ErrNotFound. It also knows each machine's latest forgotten runs.
func (r Runs) StartOf(id string) (time.Time, error) {
	run, err := r.Get(id)
	if !errors.Is(err, ErrNotFound) {
		return run.Started, err
	}
	started, err := first(all(r.l, column[string], "SELECT started FROM forgotten_runs WHERE id = ?", id))
	if err != nil {
		return time.Time{}, err
	}
	return time.Parse(time.RFC3339Nano, started)
}
