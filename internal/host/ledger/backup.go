package ledger

// CopyTo writes the ledger, as it is at one moment, to a new file. Other processes go on writing meanwhile.
func (l *Ledger) CopyTo(path string) error {
	_, err := l.db.Exec("VACUUM INTO ?", path)
	return err
}

// VoidInvitations forgets every open invitation.
func (l *Ledger) VoidInvitations() error {
	_, err := l.db.Exec("DELETE FROM invitations")
	return err
}

// ClearUsage gives every machine its whole budget back, for when no results are stored any more.
func (r Runs) ClearUsage() error {
	return r.l.write(func(tx *transaction) {
		tx.exec("UPDATE runs SET stored = 0, record = json_remove(record, '$.stored_bytes') WHERE stored != 0")
		tx.exec("DELETE FROM usage")
	})
}

// Admitted returns every key that can log in or enrol another, by name.
func (ms Members) Admitted() ([]Member, error) {
	const added = "SELECT name, key, false, rescue, " + roleOfKey + ", joined FROM keys AS m "
	const live = "WHERE " + roleOfKey + " NOT IN ('ended', 'retired') "
	return all(ms.l, scanMember, selectMembers+live+"UNION ALL "+added+live+"ORDER BY 1")
}
