package ledger

import (
	"time"

	"playpen/storage"
)

// A Change is what a command wants written to the ledger. Any of its fields may be set, and they take effect in this
// order. Applying it twice does no harm, so a command that got no answer from the server can send it again.
type Change struct {
	// Retire forgets machines: their keys, invitations, plans and histories.
	Retire []string `json:"retire,omitempty"`
	// Revoke forgets only the keys and invitations of these names.
	Revoke []string `json:"revoke,omitempty"`
	// Withdraw forgets the invitations whose secrets have these digests.
	Withdraw []storage.Digest `json:"withdraw,omitempty"`
	// Invite replaces any earlier invitation for the same name.
	Invite []Invitation `json:"invite,omitempty"`
	// Admit lets keys in. A machine keeps the keys that it has, but a reader's name must be new.
	Admit []Member `json:"admit,omitempty"`
	// BaselineKeys names the keys that are in new baselines.
	BaselineKeys []BaselineKey `json:"baseline_keys,omitempty"`
	// Owners give images to machines.
	Owners []Ownership `json:"owners,omitempty"`
	// Plans replace those of the same machines.
	Plans []Plan `json:"plans,omitempty"`
	// Restores replace those of the same machines.
	Restores []Restore `json:"restores,omitempty"`
	// Upgrades replace those that are wanted for the same machines.
	Upgrades []UpgradeOrder `json:"upgrades,omitempty"`
	// Recipes are added, and those of the images in ForgetRecipes are removed.
	Recipes       []Recipe `json:"recipes,omitempty"`
	ForgetRecipes []string `json:"forget_recipes,omitempty"`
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
func (c Change) NeedsReload() bool {
	return len(c.Retire)+len(c.Revoke)+len(c.BaselineKeys)+len(c.Plans)+len(c.Upgrades) > 0
}

// Apply makes all of a change or none of it. The caller must hold the lock of the host's folder.
func (l *Ledger) Apply(c Change) error {
	if err := l.CheckPresent(); err != nil {
		return err
	}
	return l.write(func(tx *transaction) {
		for _, name := range c.Retire {
			revoke(tx, name)
			for _, table := range []string{"plans", "wear", "upgrades", "sightings"} {
				tx.exec("DELETE FROM "+table+" WHERE name = ?", name)
			}
		}
		for _, name := range c.Revoke {
			revoke(tx, name)
		}
		for _, secret := range c.Withdraw {
			tx.exec("DELETE FROM invitations WHERE secret = ?", secret[:])
		}
		for _, i := range c.Invite {
			tx.exec("INSERT OR REPLACE INTO invitations VALUES (?, ?, ?)", i.Name, i.Secret[:], i.Expires.Unix())
		}
		saveAll(tx, c.Admit)
		saveAll(tx, c.BaselineKeys)
		saveAll(tx, c.Owners)
		saveAll(tx, c.Plans)
		saveAll(tx, c.Restores)
		saveAll(tx, c.Upgrades)
		saveAll(tx, c.Recipes)
		for _, image := range c.ForgetRecipes {
			tx.exec("DELETE FROM recipes WHERE name = ?", image)
		}
		for _, index := range c.Built {
			tx.exec("INSERT OR IGNORE INTO built_images VALUES (?)", index[:])
		}
		forget(tx, c.Forget)
	})
}
