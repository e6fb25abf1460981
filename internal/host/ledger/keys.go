package ledger

// keysSchema holds a machine's keys beyond its first: those of its images and rescue sticks, and those
// that it enrols. A stick may be made before its machine is a member.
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
func (m Member) save(tx *transaction) {
	var isMember, hasKey bool
	tx.scan([]any{&isMember, &hasKey}, `SELECT
		EXISTS (SELECT 1 FROM members WHERE name = ?1),
		EXISTS (SELECT 1 FROM members WHERE name = ?1 AND key = ?2
			UNION SELECT 1 FROM keys WHERE name = ?1 AND key = ?2)`,
		m.Name, m.Key)
	switch {
	case hasKey:
	case m.Reader, !isMember && !m.Rescue: // The table keys cannot mark a reader, so there it would be a machine.
		addMember(tx, m)
	default:
		tx.exec("INSERT INTO keys VALUES (?, ?, ?, ?)", m.Key, m.Name, m.Rescue, m.Joined.Unix())
		m.saveRole(tx)
	}
}

// revoke deletes all that lets a name in.
func revoke(tx *transaction, name string) {
	for _, table := range []string{"members", "invitations", "keys", "roles", "hardware", "restores"} {
		tx.exec("DELETE FROM "+table+" WHERE name = ?", name)
	}
	disown(tx, name)
}

// Credentials counts what lets one name in.
type Credentials struct {
	// Keys are a machine's or a reader's own, including those in built images.
	Keys, Sticks, Invitations int
}

// CredentialsOf counts the keys and invitations of that name, in any letter case.
func (ms Members) CredentialsOf(name string) (c Credentials, _ error) {
	const query = `SELECT
		(SELECT count(*) FROM members WHERE name = ?1) + (SELECT count(*) FROM keys WHERE name = ?1 AND NOT rescue)
			- (SELECT count(*) FROM roles WHERE name = ?1 AND role IN ('ended', 'retired')),
		(SELECT count(*) FROM keys WHERE name = ?1 AND rescue),
		(SELECT count(*) FROM invitations WHERE name = ?1)`
	err := ms.l.db.QueryRow(query, name).Scan(&c.Keys, &c.Sticks, &c.Invitations)
	return c, err
}
