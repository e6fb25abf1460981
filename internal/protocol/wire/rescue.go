package wire

import "playpen/internal/protocol/job"

// Calls from a rescue system, whether it came from a stick or over the network.
const (
	OpArrive    Op = "arrive"    // job.Hardware, Orders.
	OpRestoring Op = "restoring" // meter.Progress. Not answered.
	OpRestored  Op = "restored"  // Restored. A yes means that the host has taken note.
)

// OpRestart asks a runner to restart its computer at once. It has no body, and is not answered.
const OpRestart Op = "restart"

// InvitationParameter is the kernel parameter that holds the invitation of a rescue system that came over the network.
const InvitationParameter = "playpen.invitation"

// Orders tell a rescue system what the host is waiting for.
type Orders struct {
	// Restore is set if it is to restore a disk without being asked. Its image is pinned.
	Restore job.Restore `json:"restore,omitzero"`
	// Note says why it is not, if a reset is waiting all the same.
	Note string `json:"note,omitempty"`
}

// Restored says how a restore has ended.
type Restored struct {
	// Restore has the image's pinned name.
	job.Restore
	// Confirmed says that a person at the machine chose the image and the disk.
	Confirmed bool `json:"confirmed,omitempty"`
	// Removable is as in job.Disk.
	Removable bool   `json:"removable,omitempty"`
	Error     string `json:"error,omitempty"`
}
