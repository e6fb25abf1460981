// Package hostapi is what a command and playpen-serve say to each other on their Unix socket. Each connection carries
// one Request, any number of updates and one reply, in the frames of package wire.
package hostapi

import (
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// Version changes when a request changes its meaning. A new request needs none: a server refuses what it does not know.
const Version = 1

// The requests. The methods of the operator's socket.Client describe them.
const (
	OpAbout           wire.Op = "about"
	OpApply           wire.Op = "apply"
	OpCancel          wire.Op = "cancel"
	OpCapture         wire.Op = "capture"
	OpFollow          wire.Op = "follow"
	OpPlace           wire.Op = "place"
	OpRemoveWorkspace wire.Op = "remove-workspace"
	OpReset           wire.Op = "reset"
	OpStatus          wire.Op = "status"
	OpStepAside       wire.Op = "step-aside"
	OpStopWorkspace   wire.Op = "stop-workspace"
	// OpStream is followed, after a good reply, by the bare bytes of a run's stream.
	OpStream wire.Op = "stream"
	OpSubmit wire.Op = "submit"
)

// OpUpdate carries a job.Update from the server, ahead of its reply.
const OpUpdate wire.Op = "update"

// A Request is the body of every request. Each uses only the fields that it needs.
type Request struct {
	Version int `json:"version"`
	// Submission is for a run that is submitted. One that is followed has only its Secrets.
	job.Submission
	From   job.Offsets    `json:"from,omitzero"`
	Follow bool           `json:"follow,omitempty"`
	Need   job.Need       `json:"need,omitzero"`
	Order  job.ResetOrder `json:"order,omitzero"`
	Name   string         `json:"name,omitempty"`
}

// Status is what a running playpen-serve says of itself.
type Status struct {
	// OnDemand says that it was started for --local, and that no other machine can reach it.
	OnDemand bool                        `json:"on_demand"`
	Machines map[string]job.MachineState `json:"machines"`
	// Resets has the progress of those that are being reset.
	Resets map[string]job.ResetProgress `json:"resets,omitempty"`
	// Doing says what each machine is doing, and Sightings what was last heard of those that have connected.
	Doing     map[string]string        `json:"doing,omitempty"`
	Sightings map[string]wire.Sighting `json:"sightings,omitempty"`
	// LiveLocally names the live workspaces on this computer, which keep a server that was started on demand running.
	LiveLocally []string `json:"live_locally,omitempty"`
}

// About is what `playpen doctor` asks of a running playpen-serve.
type About struct {
	Release string `json:"release"`
	// Settings is the fingerprint of the settings that it started with.
	Settings storage.Digest `json:"settings"`
	// Ports are the addresses of the share and of the embedded bucket.
	Ports   [2]string             `json:"ports"`
	Runners map[string]wire.About `json:"runners"`
}
