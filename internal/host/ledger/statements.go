package ledger

import (
	"database/sql"
	"sync"
)

// maxStatements bounds the memory, since a search puts its query together from its filters.
const maxStatements = 256

// statements keeps queries compiled, because compiling one takes about as long as running it.
// A query is kept from its second use on, so a command that asks only once pays nothing. It is safe for concurrent use.
type statements struct {
	mu sync.Mutex
	// compiled has nil for a query that has been used and is not compiled, and due lists those that were used again.
	compiled map[string]*sql.Stmt
	due      []string
}

// find returns the compiled form of a query, or nil if there is none yet.
func (s *statements) find(query string) *sql.Stmt {
	s.mu.Lock()
	defer s.mu.Unlock()
	statement, wasUsed := s.compiled[query]
	switch {
	case !wasUsed && len(s.compiled) < maxStatements:
		s.compiled[query] = nil
	case wasUsed && statement == nil:
		s.due = append(s.due, query)
	}
	return statement
}

// compileDue needs the one connection to the database, so the caller must be in no transaction or query.
func (s *statements) compileDue(db *sql.DB) {
	s.mu.Lock()
	due := s.due
	s.due = nil
	s.mu.Unlock()
	for _, query := range due {
		statement, err := db.Prepare(query)
		if err != nil {
			continue // The query still works as text.
		}
		s.mu.Lock()
		isFirst := s.compiled[query] == nil
		if isFirst {
			s.compiled[query] = statement
		}
		s.mu.Unlock()
		if !isFirst {
			statement.Close()
		}
	}
}
