package ledger

import (
	"errors"

	"playpen/storage"
)

// ownersSchema says which machine each version of an image belongs to. An earlier release left only a name in the
// image itself, and such an image stays with the machine that had that name when this schema was applied.
const ownersSchema = `
CREATE TABLE owners (pin BLOB PRIMARY KEY, name TEXT NOT NULL COLLATE NOCASE) STRICT;
CREATE TABLE earlier_owners (name TEXT PRIMARY KEY COLLATE NOCASE) STRICT;
INSERT OR IGNORE INTO earlier_owners SELECT name FROM members WHERE NOT reader UNION SELECT name FROM keys;
`

// An Ownership gives one version of an image to a machine, until that is revoked.
type Ownership struct {
	Pin     storage.Digest `json:"pin"`
	Machine string         `json:"machine"`
}

func (o Ownership) save(tx *transaction) {
	tx.exec("INSERT OR REPLACE INTO owners VALUES (?, ?)", o.Pin[:], o.Machine)
}

// disown leaves a machine's images to nobody, so that they do not go to the next machine of that name.
func disown(tx *transaction, machine string) {
	tx.exec("UPDATE owners SET name = '' WHERE name = ?", machine)
	tx.exec("DELETE FROM earlier_owners WHERE name = ?", machine)
}

// OwnerOf returns the machine that the image with that pin belongs to, or "". The image itself says signedFor.
func (l *Ledger) OwnerOf(pin storage.Digest, signedFor string) (string, error) {
	owner, err := first(all(l, column[string], "SELECT name FROM owners WHERE pin = ?", pin[:]))
	if errors.Is(err, ErrNotFound) {
		owner, err = first(all(l, column[string], "SELECT name FROM earlier_owners WHERE name = ?", signedFor))
	}
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return owner, err
}
