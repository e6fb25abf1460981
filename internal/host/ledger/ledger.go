// Package ledger is the host's durable memory of runs, keys and invitations, in
// SQLite. Any process may read it. Only the one that holds the lock of the host's folder
// writes it: playpen-serve, or a command while that is down. A write that returns nil is on disk.
package ledger

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite" // The driver.

	"playpen/storage"
)

// ErrNotFound says that the ledger has no such row.
var ErrNotFound = errors.New("not in the ledger")

// migrations[n] takes the schema from version n to n+1. Released ones never change.
var migrations = []string{`
CREATE TABLE runs (
	seq     INTEGER PRIMARY KEY,
	id      TEXT NOT NULL UNIQUE,
	final   INTEGER NOT NULL,
	stored  INTEGER NOT NULL,
	record  TEXT NOT NULL
) STRICT;
CREATE INDEX unfinished ON runs (seq) WHERE NOT final;
CREATE TABLE bundles (id TEXT PRIMARY KEY, bundle BLOB NOT NULL) STRICT;
CREATE TABLE workspaces (name TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL) STRICT;
CREATE TABLE usage (machine TEXT PRIMARY KEY, bytes INTEGER NOT NULL) STRICT;
CREATE TABLE members (
	name    TEXT PRIMARY KEY COLLATE NOCASE,
	key     BLOB NOT NULL UNIQUE,
	reader  INTEGER NOT NULL,
	joined  INTEGER NOT NULL
) STRICT;
CREATE TABLE invitations (
	name    TEXT PRIMARY KEY COLLATE NOCASE,
	secret  BLOB NOT NULL UNIQUE,
	expires INTEGER NOT NULL
) STRICT;
`, keysSchema, resetsSchema, goldenSchema, rolesSchema + ownersSchema + restoresSchema + upkeepSchema + searchSchema}

// A Ledger is safe for concurrent use.
type Ledger struct {
	Runs    Runs
	Members Members

	db         *sql.DB
	path       string
	statements statements
}

// Open opens the database at path, and creates or migrates it if need be. Programs use OpenIn.
func Open(path string) (*Ledger, error) {
	// SQLite would create it readable by all, and gives its side files the same mode.
	if _, err := os.Stat(path); err != nil {
		if err := storage.CreateFile(path, nil, 0o600); err != nil && !errors.Is(err, os.ErrExist) {
			return nil, err
		}
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(1)"},
		"_txlock": {"immediate"},
	}.Encode()}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	l := &Ledger{db: db, path: path}
	l.statements.compiled = map[string]*sql.Stmt{}
	l.Runs, l.Members = Runs{l}, Members{l}
	if err := l.migrate(); err != nil {
		db.Close()
		return nil, fmt.Errorf("the ledger %s: %w", path, err)
	}
	return l, nil
}

// Close closes the database.
func (l *Ledger) Close() error { return l.db.Close() }

func (l *Ledger) migrate() error {
	var version int
	err := l.db.QueryRow("PRAGMA user_version").Scan(&version)
	if err != nil || version == len(migrations) {
		return err
	}
	return l.write(func(tx *transaction) {
		tx.scan([]any{&version}, "PRAGMA user_version") // Another process may have got there first.
		if version < 0 || version > len(migrations) {
			tx.err = &storage.VersionError{Got: version, Want: len(migrations)}
			return
		}
		for _, step := range migrations[version:] {
			tx.exec(step)
		}
		tx.exec(fmt.Sprintf("PRAGMA user_version = %d", len(migrations)))
	})
}
