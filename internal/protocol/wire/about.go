package wire

import (
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// About is a runner's word on itself, for `playpen doctor`. Nothing depends on it.
type About struct {
	Release  string `json:"release,omitempty"`
	Platform string `json:"platform,omitempty"`
	// Limits says how its sandbox holds each limit. A runner with no sandbox does not start.
	Limits job.Enforcement `json:"limits,omitzero"`
	// Unconfined is the Hello's, which the host fills in.
	Unconfined bool `json:"unconfined,omitempty"`
}

// Sanitized returns what a machine said of itself as the host keeps it: short, and safe to print.
func (h Hello) Sanitized() About {
	a := h.About
	a.Release, a.Platform, a.Unconfined = text.Clip(a.Release, 40), text.Clip(a.Platform, 40), h.Unconfined
	for _, m := range []*job.Means{&a.Limits.Memory, &a.Limits.CPUs, &a.Limits.Pids, &a.Limits.Disk} {
		if *m != job.Kernel && *m != job.Watched {
			a.Limits = job.Enforcement{}
		}
	}
	return a
}
