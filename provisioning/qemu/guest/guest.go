// Package guest is how a VM of package qemu learns who it is. Every VM resumes from
// the same saved memory, so all that must differ is handed in over a serial port.
package guest

const (
	// Port is the name of the virtio serial port.
	Port = "org.playpen.guest"
	// Ready is the line by which a guest says that its memory may be saved.
	Ready = "playpen-guest 1 ready\n"
	// Version is the version of Handover.
	Version = 1
)

// A Handover is the one line of JSON that the host sends.
type Handover struct {
	Version    int    `json:"version"`
	Invitation string `json:"invitation"`
	// Seed reseeds the kernel's random generator.
	Seed []byte `json:"seed"`
	// UnixMilli sets the clock.
	UnixMilli int64 `json:"unix_milli"`
	// Unconfined has the runner permit jobs with no sandbox.
	Unconfined bool `json:"unconfined"`
}
