package job

import "time"

// A Reset tells in a receipt how clean the machine was when the run started.
type Reset struct {
	// To names the image or snapshot that it was last reset to.
	To string    `json:"to"`
	At time.Time `json:"at"`
	// RunsSince counts the runs between that reset and this one.
	RunsSince int `json:"runs_since"`
}

// A Policy says when a machine is reset without being asked. Each includes those before it.
type Policy string

// The policies.
const (
	WhenAsked    Policy = "manual"
	WhenDirty    Policy = "dirty" // After an unconfined or a lost run.
	WhenIdle     Policy = "idle"
	WhenEveryRun Policy = "every-run"
)

// A ResetStage is how far a reset has come.
type ResetStage string

// The stages of a reset, in order. ByHand stands for Erasing where a person does it.
const (
	Draining  ResetStage = "waiting for its runs to end"
	Erasing   ResetStage = "being put back"
	ByHand    ResetStage = "waiting to be restored by hand"
	Returning ResetStage = "waiting for its runner to connect"
)

// A ResetOrder is what the operator asks of a machine's reset.
type ResetOrder struct {
	// Force stops the machine's runs, and allows its workspaces to be destroyed.
	Force bool `json:"force,omitempty"`
	// Done is the operator's word that a machine has been restored by hand.
	Done bool `json:"done,omitempty"`
	// Cancel calls off a reset that has not yet touched the machine.
	Cancel bool `json:"cancel,omitempty"`
}
