// Package guest is how a VM of package qemu learns who it is. Every VM resumes from
// the same saved memory, so all that must differ is handed in over a serial port.
package guest

import (
	"playpen/signing"
	"playpen/storage"
)

const (
	// Port is the name of the virtio serial port.
	Port = "org.playpen.guest"
	// Ready is the line by which a guest says that its memory may be saved.
	Ready = "playpen-guest 2 ready\n"
	// ReadyWithoutWheels is that line from an image of release 2939045, which takes no WheelSet.
	ReadyWithoutWheels = "playpen-guest 1 ready\n"
	// Version is the version of Handover.
	Version = 1
)

// A Handover is a line of JSON that the host sends. All but the last have only their Version and Wheels.
type Handover struct {
	Version    int    `json:"version"`
	Invitation string `json:"invitation"`
	// Seed reseeds the kernel's random generator.
	Seed []byte `json:"seed"`
	// UnixMilli sets the clock.
	UnixMilli int64 `json:"unix_milli"`
	// Unconfined has the runner permit jobs with no sandbox.
	Unconfined bool `json:"unconfined"`

	Wheels *WheelSet `json:"wheels,omitempty"`
}

// A WheelSet is for the guest to prepare before its memory is saved. It says Ready again when it has done that.
type WheelSet struct {
	Pinned string            `json:"pinned"`
	Bundle []byte            `json:"bundle"`
	Signer signing.PublicKey `json:"signer"`
	// Content lists what follows the line, end to end.
	Content []storage.Ref `json:"content"`
}

// Size returns how many bytes follow the line.
func (s WheelSet) Size() (bytes int64) {
	for _, ref := range s.Content {
		bytes += ref.Size
	}
	return bytes
}
