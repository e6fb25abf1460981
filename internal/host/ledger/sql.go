package ledger

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
)

// A transaction keeps its first error, and does nothing more after it.
type transaction struct {
	tx         *sql.Tx
	statements *statements
	err        error
}

// write commits what change does, unless any of it fails.
func (l *Ledger) write(change func(*transaction)) error {
	l.statements.compileDue(l.db)
	tx, err := l.db.Begin()
	if err != nil {
		return err
	}
	t := &transaction{tx: tx, statements: &l.statements}
	change(t)
	if t.err != nil {
		_ = tx.Rollback()
		return t.err
	}
	return tx.Commit()
}

func (t *transaction) exec(query string, args ...any) {
	if t.err != nil {
		return
	}
	if compiled := t.statements.find(query); compiled != nil {
		_, t.err = t.tx.Stmt(compiled).Exec(args...)
	} else {
		_, t.err = t.tx.Exec(query, args...)
	}
}

// scan reads the first row of a query into the pointers in row, and reports whether there was one.
func (t *transaction) scan(row []any, query string, args ...any) bool {
	if t.err != nil {
		return false
	}
	err := t.tx.QueryRow(query, args...).Scan(row...)
	if !errors.Is(err, sql.ErrNoRows) {
		t.err = err
	}
	return err == nil
}

// json encodes v for a record column.
func (t *transaction) json(v any) string {
	record, err := json.Marshal(v)
	t.err = cmp.Or(t.err, err)
	return string(record)
}

// put replaces a row in one of the tables that are a name and a JSON record.
func (t *transaction) put(table, name string, record any) {
	t.exec("INSERT OR REPLACE INTO "+table+" VALUES (?, ?)", name, t.json(record))
}

// A Record is a row that can be saved by itself, or in one step with a run.
type Record interface{ save(*transaction) }

// Save saves all the records or none.
func (l *Ledger) Save(records ...Record) error {
	return l.write(func(tx *transaction) { saveAll(tx, records) })
}

func saveAll[R Record](tx *transaction, records []R) {
	for _, r := range records {
		r.save(tx)
	}
}

// all returns a value for each row of a query.
func all[T any](l *Ledger, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := l.query(query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		v, err := scan(rows)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
	return values, rows.Err()
}

func (l *Ledger) query(query string, args ...any) (*sql.Rows, error) {
	l.statements.compileDue(l.db)
	if compiled := l.statements.find(query); compiled != nil {
		return compiled.Query(args...)
	}
	return l.db.Query(query, args...)
}

// first makes the result of all into one value, or ErrNotFound.
func first[T any](values []T, err error) (v T, _ error) {
	if err != nil {
		return v, err
	}
	if len(values) == 0 {
		return v, ErrNotFound
	}
	return values[0], nil
}

func column[T any](rows *sql.Rows) (v T, err error) {
	err = rows.Scan(&v)
	return v, err
}

func scanJSON[T any](rows *sql.Rows) (v T, _ error) {
	record, err := column[[]byte](rows)
	if err == nil {
		err = json.Unmarshal(record, &v)
	}
	return v, err
}
