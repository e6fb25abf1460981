package ledger

import (
	"errors"

	"playpen/internal/protocol/job"
)

// restoresSchema holds what each machine's rescue stick last found in it, and what a reset restores.
const restoresSchema = `
CREATE TABLE hardware (name TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL) STRICT;
CREATE TABLE restores (name TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL) STRICT;
`

// Hardware is what a machine's rescue stick has reported.
type Hardware struct {
	Machine string `json:"machine"`
	job.Hardware
}

func (h Hardware) save(tx *transaction) { tx.put("hardware", h.Machine, h) }

// A Restore is what a rescue system does to a machine when nobody tells it otherwise.
// It comes from `setup`, or from a restore that a person confirmed at the machine.
type Restore struct {
	Machine string `json:"machine"`
	job.Restore
	// Confirmed says that it is not from `setup`. It then gives way to one that is.
	Confirmed bool `json:"confirmed,omitempty"`
}

func (r Restore) save(tx *transaction) {
	tx.exec(`INSERT INTO restores VALUES (?1, ?2) ON CONFLICT DO UPDATE SET record = ?2
		WHERE NOT ?3 OR record ->> 'confirmed'`, r.Machine, tx.json(r), r.Confirmed)
}

// HardwareOf returns what a machine's stick last reported, which may be nothing.
func (l *Ledger) HardwareOf(machine string) (job.Hardware, error) {
	return recordOf[job.Hardware](l, "hardware", machine)
}

// RestoreOf returns what a reset of a machine restores, which is the zero value if nothing is recorded.
func (l *Ledger) RestoreOf(machine string) (job.Restore, error) {
	return recordOf[job.Restore](l, "restores", machine)
}

// recordOf reads a row that put has written. It returns the zero value if there is none.
func recordOf[T any](l *Ledger, table, name string) (T, error) {
	record, err := first(all(l, scanJSON[T], "SELECT record FROM "+table+" WHERE name = ?", name))
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return record, err
}
