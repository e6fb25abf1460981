package driver

import (
	"time"

	"playpen/internal/protocol/job"
	"playpen/storage/share"
)

// A Laptop is what playpen-serve knows of a machine while a rescue system restores it.
type Laptop interface {
	// Image returns the pinned name of the image that is to be restored.
	Image() (share.Name, error)
	Runner() Runner
	// AskToRestart asks the runner to restart the machine.
	AskToRestart()
	// Touch says that the machine may be on its way into a rescue system, so that its reset cannot be called off.
	Touch()
	Rescue() Rescue
	// Advance tells the operator which step is under way, and how many of its bytes are done.
	Advance(step string, done, total int64)
}

// A Runner is a machine's connection that takes work.
type Runner struct {
	// Since is when it was opened, and is zero if there is none. Heard is when its last message came.
	Since, Heard time.Time
	// Restarts has the MAC addresses of the computer that it would restart, if it can do that.
	Restarts []string
}

// IsConnected reports whether there is such a connection.
func (r Runner) IsConnected() bool { return !r.Since.IsZero() }

// A Rescue is what a machine's rescue systems have reported during one reset.
type Rescue struct {
	// Heard is when one last reported that it was at work.
	Heard time.Time
	// Image is the pinned name of the image, once that has been restored. ByStick says that a rescue stick did it.
	Image   string
	ByStick bool
	// Failure is why one that came over the network gave up.
	Failure string
}

// Fresh describes the restored machine. Unless a stick restored it, its old system was stopped as how says.
func (r Rescue) Fresh(how job.ResetHow) Fresh {
	if r.ByStick {
		how = job.DoneByHand
	}
	const advice = "see that its firmware boots from that disk, and that the image reaches the host by cable or Wi-Fi"
	return Fresh{To: "image " + r.Image, How: how, IfLate: advice}
}
