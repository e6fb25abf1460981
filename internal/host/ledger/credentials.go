package ledger

// credentialTables hold all that lets a name in.
var credentialTables = []string{"members", "invitations", "keys"}

// Credentials counts what lets one name in.
type Credentials struct {
	// Keys are a machine's or a reader's own, including those in built images.
	Keys, Sticks, Invitations int
}

// CredentialsOf counts the keys and invitations of that name, in any letter case.
func (l *Ledger) CredentialsOf(name string) (c Credentials, _ error) {
	const query = `SELECT
		(SELECT count(*) FROM members WHERE name = ?1) + (SELECT count(*) FROM keys WHERE name = ?1 AND NOT rescue),
		(SELECT count(*) FROM keys WHERE name = ?1 AND rescue),
		(SELECT count(*) FROM invitations WHERE name = ?1)`
	err := l.db.QueryRow(query, name).Scan(&c.Keys, &c.Sticks, &c.Invitations)
	return c, err
}
