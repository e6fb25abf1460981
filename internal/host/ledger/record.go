package ledger

import (
	"database/sql"
	"encoding/json"
)

// A Record is a row that can be saved by itself, or in one step with a run.
type Record interface{ save(*sql.Tx) error }

type recordFunc func(*sql.Tx) error

func (f recordFunc) save(tx *sql.Tx) error { return f(tx) }

// statement returns a Record that executes one SQL statement.
func statement(query string, args ...any) Record {
	return recordFunc(func(tx *sql.Tx) error {
		_, err := tx.Exec(query, args...)
		return err
	})
}

// deletion returns a Record that deletes the rows of that name from the tables.
func deletion(name string, tables ...string) Record {
	return recordFunc(func(tx *sql.Tx) error {
		for _, table := range tables {
			if _, err := tx.Exec("DELETE FROM "+table+" WHERE name = ?", name); err != nil {
				return err
			}
		}
		return nil
	})
}

// Save saves all the records or none.
func (l *Ledger) Save(records ...Record) error {
	return l.write(func(tx *sql.Tx) error { return saveAll(tx, records) })
}

func saveAll(tx *sql.Tx, records []Record) error {
	for _, r := range records {
		if err := r.save(tx); err != nil {
			return err
		}
	}
	return nil
}

// saveJSON serves the tables that are a name and a JSON record.
func saveJSON(tx *sql.Tx, table, name string, v any) error {
	record, err := json.Marshal(v)
	if err == nil {
		_, err = tx.Exec("INSERT OR REPLACE INTO "+table+" VALUES (?, ?)", name, string(record))
	}
	return err
}

func scanJSON[T any](rows *sql.Rows) (v T, _ error) {
	record, err := column[[]byte](rows)
	if err == nil {
		err = json.Unmarshal(record, &v)
	}
	return v, err
}
