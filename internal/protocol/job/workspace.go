package job

import (
	"time"

	"playpen/storage/share"
)

// MaxWorkspaces is how many may be open at once.
const MaxWorkspaces = 1000

// A Workspace keeps a working folder and a home folder between runs, on one machine.
// Its ID tells it from an earlier one of the same name.
type Workspace struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// IsSet reports whether w names a workspace, and not a scratch folder.
func (w Workspace) IsSet() bool { return w != Workspace{} }

func (w Workspace) valid() bool { return !w.IsSet() || IsID(w.ID) && share.CheckName(w.Name) == nil }

// A Need is what a job that must be signed for one machine asks of it.
type Need struct {
	// On is a machine, a pool, or empty for any.
	On string `json:"on,omitempty"`
	// Workspace is the name of one to use, or to make if there is none.
	Workspace string `json:"workspace,omitempty"`
	// Resume forbids making it.
	Resume     bool          `json:"resume,omitempty"`
	Unconfined bool          `json:"unconfined,omitempty"`
	Wait       time.Duration `json:"wait"`
	// Action is what the job does there. With any but ActionStart, the workspace may be on any machine.
	Action Action `json:"action,omitempty"`
	// Scratch has a new workspace removed as soon as nobody uses it.
	Scratch bool `json:"scratch,omitempty"`
	// UsesHost says that the job has a secret or a host port.
	UsesHost bool `json:"uses_host,omitempty"`
	// Note, if set, is told why the job has to wait for a machine that is connected.
	Note func(string) `json:"-"`
}

// A Place is where a job is to run. The zero value is a scratch folder on any machine.
type Place struct {
	// Machine is the only one that may run it, if set.
	Machine   string    `json:"machine,omitempty"`
	Workspace Workspace `json:"workspace,omitzero"`
	// Unconfined is with no sandbox, as the runner's own user.
	Unconfined bool `json:"unconfined,omitempty"`
	// Picked is as in Run. It is for the host alone, and is not signed.
	Picked bool `json:"-"`
}
