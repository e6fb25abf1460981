package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// rolesSchema says what each of a machine's keys is for. It is a table apart, because the server of an
// earlier release may still be adding to the others. The keys that such a release admitted have no row.
//
// A working key is used once a job has started beside it, and a golden key once it has enrolled or a disk has been
// restored. A used golden key is spent from the next login of a working key until the next restore.
// A working key is exposed if a job may have copied it, and a golden one if its image has been served on the LAN.
const rolesSchema = `
CREATE TABLE roles (
	key         BLOB PRIMARY KEY,
	name        TEXT NOT NULL COLLATE NOCASE,
	role        TEXT NOT NULL,
	used        INTEGER NOT NULL DEFAULT false,
	spent       INTEGER NOT NULL DEFAULT false,
	exposed     INTEGER NOT NULL DEFAULT false,
	tried_from  TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX roles_of ON roles (name);
CREATE VIEW machine_keys AS
	SELECT key, name FROM members WHERE NOT reader UNION ALL SELECT key, name FROM keys WHERE NOT rescue;
`

// A Role is what a machine's key may do.
type Role string

// The roles. The ledger stores them, so they never change.
const (
	// Lasting is for a runner that cannot enrol. Its key takes jobs, and outlasts resets.
	Lasting Role = ""
	// Working takes jobs. A machine has one such key at most.
	Working Role = "working"
	// Golden is in an image or a snapshot. It can only enrol a working key.
	Golden Role = "golden"
	// Outgoing may have been copied by a job. It can only enrol a working key, and ends when that one first logs in.
	Outgoing Role = "outgoing"
	// Ended can do nothing. It is remembered in case it turns up in a snapshot.
	Ended Role = "ended"
	// Dormant was Lasting until its machine joined again. It is so once more after a reset, which may bring it back.
	Dormant Role = "dormant"
	// Retired was Lasting, and can do nothing.
	Retired Role = "retired"
)

// Enrols reports whether a key can only enrol another.
func (r Role) Enrols() bool { return r == Golden || r == Outgoing }

// LetsIn reports whether a key may stay connected.
func (r Role) LetsIn() bool { return r == Lasting || r == Working }

// keptEnded is how many ended keys of each machine are remembered.
const keptEnded = 8

func (m Member) saveRole(tx *transaction) {
	if m.Role != Lasting {
		tx.exec("INSERT INTO roles (key, name, role) VALUES (?, ?, ?)", m.Key, m.Name, m.Role)
	}
}

// ErrSpent refuses a golden key of a machine that is reset over the network, where others may have read its image.
var ErrSpent = errors.New("its golden key enrols only at its first boot and at the end of a reset")

// Enrol makes key the working key of the machine that has shown the key by, in place of the last one.
// The error is ErrNotFound if by may not do that.
func (ms Members) Enrol(by Member, key []byte, now time.Time) error {
	name := by.Name
	isExposed := by.Role != Golden && ms.l.CheckNoUnconfined(name) != nil // The job can copy the new key too.
	return ms.l.write(func(tx *transaction) {
		var role Role
		if !tx.scan([]any{&role}, "SELECT role FROM roles WHERE key = ?", by.Key) || !role.Enrols() {
			tx.err = cmp.Or(tx.err, ErrNotFound)
		}
		const isSpent = `SELECT true FROM roles LEFT JOIN plans USING (name)
			WHERE key = ? AND spent AND (exposed OR record ->> 'driver' = ?)`
		if tx.scan([]any{new(bool)}, isSpent, by.Key, NetbootDriver) {
			tx.err = ErrSpent
		}
		tx.exec("UPDATE roles SET used = true WHERE key = ?", by.Key)
		if tx.scan([]any{new(string)}, "SELECT name FROM members WHERE key = ?", key) {
			tx.err = errors.New("that key is known already")
		}
		tx.exec("UPDATE roles SET role = 'ended' WHERE name = ? AND role IN ('working', 'outgoing') AND key != ?",
			name, by.Key)
		tx.exec("UPDATE roles SET tried_from = '' WHERE name = ?", name)
		tx.exec("DELETE FROM roles WHERE name = ? AND role = 'dormant'", name)
		tx.exec("INSERT OR IGNORE INTO roles (key, name, role) SELECT key, name, 'retired' FROM machine_keys WHERE name = ?",
			name)
		tx.exec("INSERT INTO keys VALUES (?, ?, false, ?)", key, name, now.Unix())
		// Only a golden key shows that the disk was restored. After any other, the next reset must end the new key too.
		tx.exec("INSERT INTO roles (key, name, role, used, exposed) VALUES (?, ?, 'working', ?, ?)",
			key, name, role != Golden, isExposed)
		forgetOldKeys(tx, name)
	})
}

// forgetOldKeys bounds what a machine's lives leave behind. Its first key stays, as that makes it a member.
func forgetOldKeys(tx *transaction, name string) {
	tx.exec(`DELETE FROM keys WHERE key IN (
		SELECT key FROM roles WHERE name = ? AND role = 'ended' ORDER BY rowid DESC LIMIT -1 OFFSET ?)`, name, keptEnded)
	tx.exec("DELETE FROM roles WHERE name = ?1 AND key NOT IN (SELECT key FROM machine_keys WHERE name = ?1)", name)
}

// FinishEnrolling ends a machine's outgoing key, and spends its golden ones.
// Call it when its working key logs in, and is thus safe on its disk.
// It does nothing if a reset has ended that key meanwhile.
func (ms Members) FinishEnrolling(key []byte) error {
	_, err := ms.l.db.Exec(`UPDATE roles SET role = iif(role = 'outgoing', 'ended', role), spent = role = 'golden'
		WHERE name = (SELECT name FROM roles WHERE key = ? AND role = 'working')
		AND (role = 'outgoing' OR role = 'golden' AND used AND NOT spent)`, key)
	return err
}

// NoteTry records where an ended key first tried to log in from, and reports whether this was that time.
func (ms Members) NoteTry(key []byte, address string) (isFirst bool) {
	const query = "UPDATE roles SET tried_from = ? WHERE key = ? AND role = 'ended' AND tried_from = '' RETURNING true"
	return ms.l.db.QueryRow(query, address, key).Scan(&isFirst) == nil
}

// A KeyUse records that a job starts beside a machine's working key.
type KeyUse struct {
	Machine    string
	Unconfined bool
}

func (u KeyUse) save(tx *transaction) {
	tx.exec(`UPDATE roles SET used = true, exposed = exposed OR ?2
		WHERE name = ?1 AND role = 'working' AND (NOT used OR ?2 AND NOT exposed)`, u.Machine, u.Unconfined)
	if !u.Unconfined {
		return
	}
	// The connection of a key that has just become golden may not have been cut yet.
	var keys Keys
	tx.scan(keys.fields(), selectKeys, u.Machine)
	if keys.Golden+keys.Outgoing > 0 && keys.Working == nil && keys.Lasting == 0 {
		tx.err = fmt.Errorf("%s is changing its key; send the job again", u.Machine)
	}
}

// Keys sums up a machine's keys.
type Keys struct {
	// Working is nil if it has no such key.
	Working []byte
	// Exposed says that an unconfined job may have copied the working key.
	Exposed bool
	// These count the keys in a role.
	Golden, Outgoing, Lasting int
	// TriedFrom is the address from which an ended key has tried to log in since the last reset or enrolment, if any.
	TriedFrom string
}

// WayBack says how its owner lets in the ended key that has tried to log in. Only the owner can tell a thief from
// a snapshot that the host was not told of.
func (k Keys) WayBack(machine string) string {
	return fmt.Sprintf("only if %s is its address, and you have taken a new snapshot or image of it, run "+
		"`playpen-reimage setup --new-baseline --key-from %[1]s %s`", k.TriedFrom, machine)
}

func (k *Keys) fields() []any {
	return []any{&k.Working, &k.Exposed, &k.Golden, &k.Outgoing, &k.Lasting, &k.TriedFrom}
}

const selectKeys = `SELECT
		(SELECT key FROM roles WHERE name = ?1 AND role = 'working'),
		EXISTS (SELECT 1 FROM roles WHERE name = ?1 AND role = 'working' AND exposed),
		(SELECT count(*) FROM roles WHERE name = ?1 AND role = 'golden'),
		(SELECT count(*) FROM roles WHERE name = ?1 AND role = 'outgoing'),
		(SELECT count(*) FROM machine_keys WHERE name = ?1 AND key NOT IN (SELECT key FROM roles)),
		coalesce((SELECT tried_from FROM roles WHERE name = ?1 AND role = 'ended' AND tried_from != ''
			ORDER BY rowid DESC LIMIT 1), '')`

// KeysOf sums up the keys of a machine.
func (ms Members) KeysOf(machine string) (k Keys, _ error) {
	err := ms.l.db.QueryRow(selectKeys, machine).Scan(k.fields()...)
	return k, err
}

// EndLife ends the keys that were on a machine before it was reset: the one given, and any that has had a job.
// A machine with no golden key keeps its key, as it could not get another.
func (ms Members) EndLife(restored Restored, before []byte) error {
	machine := restored.Machine
	return ms.l.write(func(tx *transaction) {
		restored.save(tx)
		tx.exec("DELETE FROM roles WHERE name = ? AND role = 'dormant'", machine)
		tx.exec("UPDATE roles SET tried_from = '' WHERE name = ?", machine)
		tx.exec(`UPDATE roles SET role = 'ended'
			WHERE name = ?1 AND (role = 'outgoing' OR role = 'working' AND (used OR key IS ?2))
			AND EXISTS (SELECT 1 FROM roles WHERE name = ?1 AND role = 'golden')`, machine, before)
	})
}

// Restored says that a machine's disk has been put back, so that the golden key on it may enrol once more.
type Restored struct {
	Machine string
	// Image is a pinned name, if it is known.
	Image string
}

func (r Restored) save(tx *transaction) {
	tx.exec("UPDATE roles SET used = true, spent = false WHERE "+isKeyOfImage, r.Machine, r.Image)
}

// Served says that anyone on the LAN may read an image. From then on its key can be spent, whatever the driver.
type Served Restored

func (s Served) save(tx *transaction) {
	tx.exec("UPDATE roles SET used = true, exposed = true WHERE "+isKeyOfImage, s.Machine, s.Image)
}

// isKeyOfImage holds for the golden key in a machine's image. Without a recipe that may be any of them.
const isKeyOfImage = `name = ?1 AND role = 'golden'
	AND coalesce(key = (SELECT unhex(record ->> 'key') FROM recipes WHERE recipes.name = ?2), true)`

// A BaselineKey says that a key is in a machine's baseline, such as a new snapshot. The key becomes Golden, or
// Outgoing if an unconfined job may have copied it.
type BaselineKey struct {
	Key []byte `json:"key"`
}

func (g BaselineKey) save(tx *transaction) {
	tx.exec(`UPDATE roles SET role = iif(exposed, 'outgoing', 'golden'), used = false, tried_from = ''
		WHERE key = ? AND (role = 'working' OR role = 'ended' AND tried_from != '')`, g.Key)
}

// KeyTriedFrom returns the newest ended key of a machine that first tried to log in from that address, or ErrNotFound.
func (ms Members) KeyTriedFrom(machine, address string) ([]byte, error) {
	const query = `SELECT key FROM roles WHERE name = ? AND role = 'ended' AND tried_from = ? AND tried_from != ''
		ORDER BY rowid DESC LIMIT 1`
	return first(all(ms.l, column[[]byte], query, machine, address))
}
