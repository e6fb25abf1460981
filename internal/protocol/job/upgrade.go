package job

import (
	"errors"
	"time"

	"playpen/internal/protocol/version"
	"playpen/storage/share"
)

// UpgradeName is the name of every Upgrade in the share.
const UpgradeName = "runner"

// An Upgrade is the signed order that some machines change to another runner. Its index has a program
// for each architecture, under Go's name for that. Old runners read it, so it can never gain a field.
type Upgrade struct {
	Files
	Release  string   `json:"release"`
	Machines []string `json:"machines"`
	// Signed tells two builds of one release apart, and makes each order a new one.
	Signed time.Time `json:"signed"`
}

// PredicateType implements signing.Predicate.
func (Upgrade) PredicateType() string { return "urn:playpen:upgrade:v1" }

// Kind implements Package.
func (Upgrade) Kind() share.Kind { return share.Runners }

// Validate implements signing.Predicate.
func (u Upgrade) Validate() error {
	if u.Name != UpgradeName || !version.IsValid(u.Release) {
		return errors.New("it does not name a release of the runner")
	}
	return nil
}
