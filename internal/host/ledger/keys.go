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

// save admits m's key, unless m has it already. A machine that is a member gets it beside the keys
// that it has. Any other becomes a member, unless the key is a rescue stick's.
func (m Member) save(tx *sql.Tx) error {
	const query = `SELECT
		EXISTS (SELECT 1 FROM members WHERE name = ?1),
		EXISTS (SELECT 1 FROM members WHERE name = ?1 AND key = ?2 UNION SELECT 1 FROM keys WHERE name = ?1 AND key = ?2)`
	var isMember, hasKey bool
	if err := tx.QueryRow(query, m.Name, m.Key).Scan(&isMember, &hasKey); err != nil || hasKey {
		return err
	}
	// The table of added keys cannot mark a reader, so a key in it would be a machine's.
	if m.Reader || !isMember && !m.Rescue {
		return addMember(tx, m)
	}
	return statement("INSERT INTO keys VALUES (?, ?, ?, ?)", m.Key, m.Name, m.Rescue, m.Joined.Unix()).save(tx)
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
