package ledger

import (
	"database/sql"
	"errors"
	"time"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// A Member is an SSH key that the host admits: a machine's, or a reader's.
type Member struct {
	Name string
	// Key is in SSH wire format.
	Key []byte
	// Reader says that the key may read the published scripts and do nothing else.
	Reader bool
	// Rescue says that the key is a rescue stick's, which sends captures and takes no jobs.
	Rescue bool
	Joined time.Time
}

const selectMembers = "SELECT name, key, reader, joined FROM members "

func scanMember(rows *sql.Rows) (m Member, _ error) {
	var joined int64
	err := rows.Scan(&m.Name, &m.Key, &m.Reader, &joined)
	m.Joined = time.Unix(joined, 0)
	return m, err
}

// Members returns all members, by name.
func (l *Ledger) Members() ([]Member, error) {
	return all(l, scanMember, selectMembers+"ORDER BY name")
}

// Member returns the member of that name in any letter case, or ErrNotFound.
func (l *Ledger) Member(name string) (Member, error) {
	return first(all(l, scanMember, selectMembers+"WHERE name = ?", name))
}

// MemberByKey returns the member with that key, or ErrNotFound.
func (l *Ledger) MemberByKey(key []byte) (Member, error) {
	m, err := first(all(l, scanMember, selectMembers+"WHERE key = ?", key))
	if errors.Is(err, ErrNotFound) {
		return l.memberByAddedKey(key)
	}
	return m, err
}

// AddMember admits m, whose name and key must both be new.
func (l *Ledger) AddMember(m Member) error {
	return l.write(func(tx *sql.Tx) error { return addMember(tx, m) })
}

func addMember(tx *sql.Tx, m Member) error {
	if _, err := tx.Exec("DELETE FROM invitations WHERE name = ?", m.Name); err != nil {
		return err
	}
	_, err := tx.Exec("INSERT INTO members VALUES (?, ?, ?, ?)", m.Name, m.Key, m.Reader, m.Joined.Unix())
	return err
}

// Reinvite returns a token for a machine that the host itself starts. The machine's old key stops working.
func (l *Ledger) Reinvite(name string, host wire.Card, valid time.Duration) (string, error) {
	token, secret, err := host.Invite(name)
	if err != nil {
		return "", err
	}
	invitation := Invitation{Name: name, Secret: secret, Expires: time.Now().Add(valid)}
	return token, l.Apply(Change{Revoke: []string{name}, Invite: []Invitation{invitation}})
}

const selectInvited = "SELECT name FROM invitations WHERE secret = ? AND expires > ?"

// Invited returns the name in an open invitation, or ErrNotFound.
func (l *Ledger) Invited(secret storage.Digest, now time.Time) (string, error) {
	return first(all(l, column[string], selectInvited, secret[:], now.Unix()))
}

// Redeem uses up an open invitation to admit key, in one step, or returns ErrNotFound.
func (l *Ledger) Redeem(secret storage.Digest, key []byte, now time.Time) (Member, error) {
	m := Member{Key: key, Joined: now}
	err := l.write(func(tx *sql.Tx) error {
		err := tx.QueryRow(selectInvited, secret[:], now.Unix()).Scan(&m.Name)
		if errors.Is(err, sql.ErrNoRows) {
			return ErrNotFound
		} else if err != nil {
			return err
		}
		return addMember(tx, m)
	})
	return m, err
}
