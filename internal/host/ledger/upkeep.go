package ledger

import (
	"time"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// upkeepSchema holds each machine's upgrade and last sighting, and how each image was built.
const upkeepSchema = `
CREATE TABLE upgrades (name TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL) STRICT;
CREATE TABLE sightings (name TEXT PRIMARY KEY COLLATE NOCASE, record TEXT NOT NULL) STRICT;
CREATE TABLE recipes (name TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT;
`

// A SignedRunner is a job.Upgrade in the share.
type SignedRunner struct {
	Pin     storage.Digest `json:"pin"`
	Release string         `json:"release"`
}

// An Upgrade says which runner a machine is to have.
type Upgrade struct {
	Machine string `json:"machine"`
	// Wanted has been signed and not yet tried. Applied is the last that worked, and is applied again after a reset.
	Wanted  SignedRunner `json:"wanted,omitzero"`
	Applied SignedRunner `json:"applied,omitzero"`
	// Failure says why the last that was tried did not work.
	Failure string `json:"failure,omitempty"`
}

func (u Upgrade) save(tx *transaction) { tx.put("upgrades", u.Machine, u) }

// An UpgradeOrder replaces what is Wanted for a machine.
type UpgradeOrder struct {
	Machine string       `json:"machine"`
	Runner  SignedRunner `json:"runner"`
}

func (o UpgradeOrder) save(tx *transaction) {
	tx.exec(`INSERT INTO upgrades VALUES (?1, ?2) ON CONFLICT DO UPDATE
		SET record = json_remove(json_set(record, '$.wanted', ?2 -> 'wanted'), '$.failure')`,
		o.Machine, tx.json(Upgrade{Machine: o.Machine, Wanted: o.Runner}))
}

// UpgradeOf returns a machine's Upgrade, which is the zero value if none was ever ordered.
func (l *Ledger) UpgradeOf(machine string) (Upgrade, error) {
	return recordOf[Upgrade](l, "upgrades", machine)
}

// Upgrades returns those of all machines.
func (l *Ledger) Upgrades() ([]Upgrade, error) {
	return all(l, scanJSON[Upgrade], "SELECT record FROM upgrades")
}

// A Sighting is a wire.Sighting with its machine.
type Sighting struct {
	Machine string `json:"machine"`
	wire.Sighting
}

// save leaves out a machine that has been revoked meanwhile.
func (s Sighting) save(tx *transaction) {
	tx.exec(`INSERT OR REPLACE INTO sightings SELECT ?1, ?2
		WHERE EXISTS (SELECT 1 FROM members WHERE name = ?1 UNION SELECT 1 FROM plans WHERE name = ?1)`,
		s.Machine, tx.json(s))
}

// SightingOf returns the last that was stored of a machine, which is the zero value if it has never connected.
func (l *Ledger) SightingOf(machine string) (wire.Sighting, error) {
	return recordOf[wire.Sighting](l, "sightings", machine)
}

// A Recipe says how one version of an image was built. It is no part of the signed image, because the
// rescue sticks of release 2939045 refuse a statement with a field that they do not know.
type Recipe struct {
	// Image is the pinned name, and Build is an ID that the image holds.
	Image string    `json:"image"`
	Build string    `json:"build"`
	Built time.Time `json:"built"`

	// Key is the public half of its golden key, in SSH wire format and then hex, if it was built for a machine.
	Key             string   `json:"key,omitempty"`
	Suite           string   `json:"suite"`
	Mirror          string   `json:"mirror,omitempty"`
	Size            int64    `json:"size"`
	Packages        []string `json:"packages,omitempty"`
	AllowUnconfined bool     `json:"allow_unconfined,omitempty"`
	SSHKeys         []string `json:"ssh_keys,omitempty"`
	WiFi            string   `json:"wifi,omitempty"`
	WiFiPassword    string   `json:"wifi_password,omitempty"`
	// Files lists each PATH:DEST as it was given. Archive, in the share, is a tar file of what they held then.
	Files   []string    `json:"files,omitempty"`
	Archive storage.Ref `json:"archive,omitzero"`
	// Script is in the share too.
	Script storage.Ref `json:"script,omitzero"`

	// Runner is the release of the runner in it, and Versions has that of each Debian package.
	Runner   string            `json:"runner"`
	Versions map[string]string `json:"versions"`
}

func (r Recipe) save(tx *transaction) { tx.put("recipes", r.Image, r) }

// RecipeOf returns the recipe of the image with that pinned name, which is the zero value if there is none.
func (l *Ledger) RecipeOf(image string) (Recipe, error) { return recordOf[Recipe](l, "recipes", image) }

// Recipes returns them all, without their Versions.
func (l *Ledger) Recipes() ([]Recipe, error) {
	return all(l, scanJSON[Recipe], "SELECT json_remove(record, '$.versions') FROM recipes")
}
