package wire

import (
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// OpHealth carries a runner's Health, now and then. It is not answered.
const OpHealth Op = "health"

// About is a runner's word on itself. No guarantee depends on it.
type About struct {
	Release  string `json:"release,omitempty"`
	Platform string `json:"platform,omitempty"`
	// System names its distribution and its kernel.
	System string `json:"system,omitempty"`
	// Build is the ID of the build that its image came from, if Playpen built that.
	Build string `json:"build,omitempty"`
	// Upgrades says that it understands OpUpgrade. That of release 2939045 does not.
	Upgrades bool `json:"upgrades,omitempty"`
	// Limits says how its sandbox holds each limit. A runner with no sandbox does not start.
	Limits job.Enforcement `json:"limits,omitzero"`
	// Unconfined is the Hello's, which the host fills in.
	Unconfined bool   `json:"unconfined,omitempty"`
	Health     Health `json:"health,omitzero"`
}

// Health is the part of About that changes.
type Health struct {
	// Load is the average over the last minute.
	Load float64 `json:"load"`
	// MemoryFree and DiskFree are in bytes. The disk is that of the runner's folder.
	MemoryFree int64 `json:"memory_free"`
	DiskFree   int64 `json:"disk_free"`
	// Battery is like "80%, charging", or empty if there is none.
	Battery string `json:"battery,omitempty"`
}

// Sanitized returns h as the host keeps it: short, and safe to print.
func (h Health) Sanitized() Health {
	return Health{min(max(h.Load, 0), 1e6), max(h.MemoryFree, 0), max(h.DiskFree, 0), text.Clip(h.Battery, 40)}
}

// Sanitized returns what a machine said of itself as the host keeps it: short, and safe to print.
func (h Hello) Sanitized() About {
	a := h.About
	a.Release, a.Platform, a.Unconfined = text.Clip(a.Release, 40), text.Clip(a.Platform, 40), h.Unconfined
	a.System, a.Build, a.Health = text.Clip(a.System, 120), text.Clip(a.Build, 40), a.Health.Sanitized()
	for _, m := range []*job.Means{&a.Limits.Memory, &a.Limits.CPUs, &a.Limits.Pids, &a.Limits.Disk} {
		if *m != job.Kernel && *m != job.Watched {
			a.Limits = job.Enforcement{}
		}
	}
	return a
}

// A Sighting is the last that the host has heard of a machine's runner.
type Sighting struct {
	At    time.Time `json:"at"`
	About About     `json:"about"`
	// Rivals says that runners keep taking the machine's connection from one another.
	Rivals bool `json:"rivals,omitempty"`
}
