package wire

import "playpen/storage"

const (
	// OpUpgrade has the host point an idle runner to a job.Upgrade. Its body is an Upgrade with only the pin.
	OpUpgrade Op = "upgrade"
	// OpUpgraded is the runner's Upgrade, if it has failed or is that program already. It is not answered.
	// Otherwise the new program says so in its Hello.
	OpUpgraded Op = "upgraded"
)

// An Upgrade names a signed job.Upgrade, and says why that has failed, if it has.
type Upgrade struct {
	Pin   storage.Digest `json:"pin"`
	Error string         `json:"error,omitempty"`
}
