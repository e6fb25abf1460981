package ledger

import (
	"database/sql"
	"time"

	"playpen/storage"
)

// A Change is what a command wants written to the ledger. Any of its fields may be set, and they take effect in this
// order. Applying it twice does no harm, so a command that got no answer from the server can send it again.
type Change struct {
	// Retire forgets machines: their keys, invitations, plans and wear.
	Retire []string `json:"retire,omitempty"`
	// Revoke forgets only the keys and invitations of these names.
	Revoke []string `json:"revoke,omitempty"`
	// Withdraw forgets the invitations whose secrets have these digests.
	Withdraw []storage.Digest `json:"withdraw,omitempty"`
	// Invite replaces any earlier invitation for the same name.
	Invite []Invitation `json:"invite,omitempty"`
	// Admit lets keys in. A machine keeps the keys that it has, but a reader's name must be new.
	Admit []Member `json:"admit,omitempty"`
	// Plans replace those of the same machines.
	Plans []Plan `json:"plans,omitempty"`
	// Built lists the indexes of images that were built, and not captured.
	Built []storage.Digest `json:"built,omitempty"`
	// Forget removes runs that have ended, and gives their machines the budget back.
	Forget []string `json:"forget,omitempty"`
}

// An Invitation lets one machine join under a name.
type Invitation struct {
	Name string `json:"name"`
	// Secret is the digest of the secret in the token.
	Secret  storage.Digest `json:"secret"`
	Expires time.Time      `json:"expires"`
}

// NeedsReload reports whether a running host must act on c, by cutting connections or taking up plans.
func (c Change) NeedsReload() bool { return len(c.Retire)+len(c.Revoke)+len(c.Plans) > 0 }

// Apply makes all of a change or none of it. The caller must hold the lock of the host's folder.
func (l *Ledger) Apply(c Change) error {
	if err := l.CheckPresent(); err != nil {
		return err
	}
	var records []Record
	for _, name := range c.Retire {
		records = append(records, Retirement(name))
	}
	for _, name := range c.Revoke {
		records = append(records, deletion(name, credentialTables...))
	}
	for _, secret := range c.Withdraw {
		records = append(records, statement("DELETE FROM invitations WHERE secret = ?", secret[:]))
	}
	for _, i := range c.Invite {
		const invite = "INSERT OR REPLACE INTO invitations VALUES (?, ?, ?)"
		records = append(records, statement(invite, i.Name, i.Secret[:], i.Expires.Unix()))
	}
	for _, member := range c.Admit {
		records = append(records, member)
	}
	for _, plan := range c.Plans {
		records = append(records, plan)
	}
	for _, index := range c.Built {
		records = append(records, BuiltImage(index))
	}
	if len(c.Forget) > 0 {
		records = append(records, recordFunc(func(tx *sql.Tx) error { return forget(tx, c.Forget) }))
	}
	return l.Save(records...)
}
