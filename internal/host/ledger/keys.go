package ledger

import (
	"database/sql"
	"time"
)

// keysSchema holds the keys that the host made for a machine's images and rescue
// sticks. A stick may be made before its machine is a member.
const keysSchema = `
CREATE TABLE keys (
	key     BLOB PRIMARY KEY,
	name    TEXT NOT NULL COLLATE NOCASE,
	rescue  INTEGER NOT NULL,
	joined  INTEGER NOT NULL
) STRICT;
`

// AddKey admits one more key for the machine m.Name, beside those that it has. Unless
// it is a stick's key, a machine that is not a member becomes one.
func (l *Ledger) AddKey(m Member) error {
	return l.write(func(tx *sql.Tx) error {
		var known bool
		if err := tx.QueryRow("SELECT count(*) FROM members WHERE name = ?", m.Name).Scan(&known); err != nil {
			return err
		}
		if !known && !m.Rescue {
			return addMember(tx, m)
		}
		_, err := tx.Exec("INSERT INTO keys VALUES (?, ?, ?, ?)", m.Key, m.Name, m.Rescue, m.Joined.Unix())
		return err
	})
}

// HasStick reports whether a rescue stick was made for that machine and is not revoked.
func (l *Ledger) HasStick(name string) (bool, error) {
	return first(all(l, column[bool], "SELECT count(*) > 0 FROM keys WHERE name = ? AND rescue", name))
}

func (l *Ledger) memberByAddedKey(key []byte) (Member, error) {
	return first(all(l, func(rows *sql.Rows) (Member, error) {
		m, joined := Member{Key: key}, int64(0)
		err := rows.Scan(&m.Name, &m.Rescue, &joined)
		m.Joined = time.Unix(joined, 0)
		return m, err
	}, "SELECT name, rescue, joined FROM keys WHERE key = ?", key))
}
