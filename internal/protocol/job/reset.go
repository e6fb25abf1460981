package job

import (
	"fmt"
	"time"

	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/text"
)

// A Reset tells in a receipt how clean the machine was when the run started.
type Reset struct {
	// To names the image or snapshot that it was last reset to.
	To string    `json:"to"`
	At time.Time `json:"at"`
	// How is empty if release 2939045 made the reset.
	How ResetHow `json:"how,omitempty"`
	// RunsSince counts the runs between that reset and this one.
	RunsSince int `json:"runs_since"`
}

// A ResetHow says what stopped a machine's old system, and so how much its reset proves.
type ResetHow string

// The ways. Receipts hold them, so they never change.
const (
	// Forced means that the machine was stopped from outside.
	Forced ResetHow = "forced"
	// Asked means that its own system was asked to restart, and may only have pretended to.
	Asked ResetHow = "asked"
	// DoneByHand means that a person booted its rescue stick, or said that it was restored.
	DoneByHand ResetHow = "by_hand"
)

// A Restore names an image, and the disk that is to be made equal to it.
type Restore struct {
	Image string `json:"image,omitempty"`
	// Disk is a serial number.
	Disk string `json:"disk,omitempty"`
	// Quick leaves out free space and the disk beyond the image.
	Quick bool `json:"quick,omitempty"`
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

// ResetProgress is how far a reset has come within its stage. Most of it is a machine's own word.
type ResetProgress struct {
	Stage ResetStage `json:"stage"`
	Step  string     `json:"step,omitempty"`
	// Done and Total are the step's bytes, and SecondsLeft is for that step. Each is 0 if it is not known.
	Done        int64 `json:"done,omitempty"`
	Total       int64 `json:"total,omitempty"`
	SecondsLeft int64 `json:"seconds_left,omitempty"`
}

// String describes the step, or the stage if there is none.
func (p ResetProgress) String() string {
	if p.Step == "" {
		return string(p.Stage)
	}
	line := p.Step
	if p.Total > 0 {
		line += fmt.Sprintf(", %s of %s", text.Size(p.Done), text.Size(p.Total))
	}
	if p.SecondsLeft > 0 {
		line += fmt.Sprintf(", %s left", text.Duration(time.Duration(p.SecondsLeft)*time.Second))
	}
	return line
}

// Outline describes the stage and its step. It changes seldom, so that it can be printed each time.
func (p ResetProgress) Outline() string {
	if p.Step == "" {
		return string(p.Stage)
	}
	return fmt.Sprintf("%s (%s)", p.Stage, meter.Progress{Stage: p.Step, Done: p.Done, Total: p.Total}.Outline())
}

// A ResetOrder is what the operator asks of a machine's reset.
type ResetOrder struct {
	// Force stops the machine's runs, and allows its workspaces to be destroyed.
	Force bool `json:"force,omitempty"`
	// Done is the operator's word that a machine has been restored by hand.
	Done bool `json:"done,omitempty"`
	// Cancel calls off a reset that has not yet touched the machine.
	Cancel bool `json:"cancel,omitempty"`
}
