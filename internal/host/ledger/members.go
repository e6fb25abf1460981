package ledger

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/share"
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
	// Role is what a machine's key may do.
	Role   Role
	Joined time.Time
}

// Members is the part of a Ledger that holds the keys and the invitations.
type Members struct{ l *Ledger }

const selectMembers = "SELECT name, key, reader, false, " + roleOfKey + ", joined FROM members AS m "

const roleOfKey = "coalesce((SELECT role FROM roles WHERE key = m.key), '')"

func scanMember(rows *sql.Rows) (m Member, _ error) {
	var joined int64
	err := rows.Scan(&m.Name, &m.Key, &m.Reader, &m.Rescue, &m.Role, &joined)
	m.Joined = time.Unix(joined, 0)
	return m, err
}

// All returns all members, by name.
func (ms Members) All() ([]Member, error) {
	return all(ms.l, scanMember, selectMembers+"ORDER BY name")
}

// Get returns the member of that name in any letter case, or ErrNotFound.
func (ms Members) Get(name string) (Member, error) {
	return first(all(ms.l, scanMember, selectMembers+"WHERE name = ?", name))
}

// IsUnknown reports whether there is surely no member of that name.
func (ms Members) IsUnknown(name string) bool {
	_, err := ms.Get(name)
	return errors.Is(err, ErrNotFound)
}

// ByKey returns the member with that key, or ErrNotFound.
func (ms Members) ByKey(key []byte) (Member, error) {
	const added = "SELECT name, key, false, rescue, " + roleOfKey + ", joined FROM keys AS m "
	return first(all(ms.l, scanMember, selectMembers+"WHERE key = ?1 UNION ALL "+added+"WHERE key = ?1", key))
}

// addMember admits m, whose name and key must both be new.
func addMember(tx *transaction, m Member) {
	tx.exec("DELETE FROM invitations WHERE name = ?", m.Name)
	tx.exec("INSERT INTO members VALUES (?, ?, ?, ?)", m.Name, m.Key, m.Reader, m.Joined.Unix())
	m.saveRole(tx)
}

// Reinvite returns a token for a machine that the host itself starts. The machine's old key stops working.
func (ms Members) Reinvite(name string, host wire.Card, valid time.Duration) (string, error) {
	token, secret, err := host.Invite(name)
	if err != nil {
		return "", err
	}
	invitation := Invitation{Name: name, Secret: secret, Expires: time.Now().Add(valid)}
	return token, ms.l.Apply(Change{Revoke: []string{name}, Invite: []Invitation{invitation}})
}

const selectInvited = "SELECT name FROM invitations WHERE secret = ? AND expires > ?"

// Invited returns the name in an open invitation, or ErrNotFound.
func (ms Members) Invited(secret storage.Digest, now time.Time) (string, error) {
	return first(all(ms.l, column[string], selectInvited, secret[:], now.Unix()))
}

// Redeem uses up an open invitation to admit key, in one step, or returns ErrNotFound.
func (ms Members) Redeem(secret storage.Digest, key []byte, role Role, now time.Time) (Member, error) {
	m := Member{Key: key, Role: role, Joined: now}
	err := ms.l.write(func(tx *transaction) {
		if !tx.scan([]any{&m.Name}, selectInvited, secret[:], now.Unix()) {
			tx.err = cmp.Or(tx.err, ErrNotFound)
		}
		// Becoming a member ends a name's invitation, so one that is still open was made to replace the machine.
		if tx.scan([]any{&m.Name}, "SELECT name FROM members WHERE name = ? AND NOT reader", m.Name) {
			replaceKeys(tx, m)
		} else {
			addMember(tx, m)
		}
	})
	return m, err
}

// replaceKeys gives a machine m's key in place of those that take its jobs. Its images and sticks keep theirs.
func replaceKeys(tx *transaction, m Member) {
	tx.exec("DELETE FROM invitations WHERE name = ?", m.Name)
	tx.exec("DELETE FROM upgrades WHERE name = ?", m.Name)
	tx.exec("UPDATE roles SET role = 'ended' WHERE name = ? AND role IN ('working', 'outgoing')", m.Name)
	tx.exec("INSERT OR IGNORE INTO roles (key, name, role) SELECT key, name, 'dormant' FROM machine_keys WHERE name = ?",
		m.Name)
	tx.exec("INSERT INTO keys VALUES (?, ?, false, ?)", m.Key, m.Name, m.Joined.Unix())
	m.saveRole(tx)
	// Joining does not show that the machine is clean. So the next reset ends this key too,
	// and if the machine had been taken over, a job may still be there to copy it.
	tx.exec(`UPDATE roles SET used = true,
		exposed = EXISTS (SELECT 1 FROM wear WHERE name = ?2 AND record ->> 'taken_over' IS NOT NULL)
		WHERE key = ?1`, m.Key, m.Name)
	forgetOldKeys(tx, m.Name)
}

// CheckFree says why a new machine, pool or reader cannot have that name.
func (ms Members) CheckFree(name string) error {
	if err := share.CheckName(name); err != nil {
		return err
	}
	if strings.EqualFold(name, job.LocalMachine) {
		return fmt.Errorf("the name %s is kept for `playpen run --local`; choose another", job.LocalMachine)
	}
	const taken = "%s %s; choose another name, or first remove it with `playpen revoke %s`"
	if plans, _ := ms.l.PlansFor(name); len(plans) > 0 && plans[0].Pool != "" {
		return fmt.Errorf(taken, name, "is a local VM", plans[0].Pool)
	}
	other, err := ms.Get(name)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if other.Reader {
		return fmt.Errorf(taken, other.Name, "has joined already", other.Name)
	}
	return fmt.Errorf("%s has joined already; choose another name, or if it was reinstalled, "+
		"run `playpen invite --replace %[1]s`", other.Name)
}

// MachineName returns name as the ledger spells it, if a machine has or may have it.
func (ms Members) MachineName(name string) (string, error) {
	member, err := ms.Get(name)
	switch {
	case errors.Is(err, ErrNotFound):
		return name, ms.CheckFree(name)
	case err == nil && member.Reader:
		err = fmt.Errorf("%s is a reader, not a machine; choose another name", member.Name)
	}
	return member.Name, err
}
