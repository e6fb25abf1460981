package job

import (
	"errors"
	"fmt"
	"time"

	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// A State is where a run stands.
type State string

// A run is queued, running, uploading, and then in one of the final states.
const (
	Queued    State = "queued"
	Running   State = "running"
	Uploading State = "uploading"

	Succeeded   State = "succeeded"
	Failed      State = "failed"
	TimedOut    State = "timed_out"
	OutOfMemory State = "out_of_memory"
	OutOfDisk   State = "out_of_disk"
	Cancelled   State = "cancelled"
	Refused     State = "refused"
	Lost        State = "lost"
)

// States lists them all.
var States = []State{
	Queued, Running, Uploading, Succeeded, Failed, TimedOut, OutOfMemory, OutOfDisk, Cancelled, Refused, Lost,
}

// Final reports whether the state can no longer change.
func (s State) Final() bool { return s != Queued && s != Running && s != Uploading }

// A Stream is one of a job's two logs.
type Stream int

// The streams, which index Logs and Offsets.
const (
	Stdout Stream = iota
	Stderr
)

func (s Stream) String() string { return [...]string{"stdout", "stderr"}[s] }

// Streams lists both streams.
var Streams = [...]Stream{Stdout, Stderr}

// Logs names a run's stdout and stderr.
type Logs [len(Streams)]storage.Ref

// Offsets says how much of each stream someone has.
type Offsets [len(Streams)]int64

// An Outcome is how a run ended.
type Outcome struct {
	State    State  `json:"state"`
	ExitCode int    `json:"exit_code"`
	Error    string `json:"error,omitempty"`
	// Truncated says that the middle of a log was cut.
	Truncated bool `json:"truncated,omitempty"`
	// Limits says how each limit was held, if the job started.
	Limits Enforcement `json:"limits,omitzero"`
	// Restarted says which processes or variables a live workspace has lost since the command before.
	Restarted string `json:"restarted,omitempty"`
}

var fixedExitCodes = map[State]int{
	Succeeded: 0, TimedOut: ExitTimedOut, OutOfMemory: ExitKilled, OutOfDisk: ExitKilled,
	Cancelled: ExitCancelled, Refused: ExitPlaypen, Lost: ExitPlaypen,
}

// Ended returns the Outcome for a final state other than Failed. The reason may be hostile.
func Ended(state State, reason string) Outcome {
	return Outcome{State: state, ExitCode: fixedExitCodes[state], Error: text.Clip(reason, maxReason)}
}

// Exited returns the Outcome of a program that ended by itself.
func Exited(status int, reason string) Outcome {
	o := Ended(Succeeded, reason)
	if status != 0 {
		o.State, o.ExitCode = Failed, status
	}
	return o
}

const maxReason = 2000

// checked returns an Outcome from a machine as the host keeps it.
func (o Outcome) checked() (Outcome, error) {
	code, fixed := fixedExitCodes[o.State]
	if fixed && code == o.ExitCode && o.State != Refused || o.State == Failed && o.ExitCode > 0 && o.ExitCode < 256 {
		o.Error, o.Restarted = text.Clip(o.Error, maxReason), text.Clip(o.Restarted, maxReason)
		return o, o.Limits.check()
	}
	return o, fmt.Errorf("a run cannot end as %.20q with exit status %d", o.State, o.ExitCode)
}

// NoWait as a run's Wait keeps it queued for as long as it takes.
const NoWait time.Duration = -1

// A Run is the host's record of one execution. Only Advance changes it.
type Run struct {
	ID    string `json:"id"`
	State State  `json:"state"`

	// What was signed, as far as the host needs it.
	Statement storage.Digest `json:"statement"`
	Index     storage.Ref    `json:"index"`
	Stdin     storage.Ref    `json:"stdin,omitzero"`
	Script    string         `json:"script,omitempty"`
	Command   []string       `json:"command"`
	On        string         `json:"on,omitempty"`
	Timeout   time.Duration  `json:"timeout"`

	Workspace  Workspace `json:"workspace,omitzero"`
	Unconfined bool      `json:"unconfined,omitempty"`
	Live       Live      `json:"live,omitzero"`
	// Network is left out in a live workspace, whose policy has it.
	Network Network `json:"network,omitzero"`
	// Wheels is the name of its wheel set, or its live workspace's, without the pin. It is left out beside a container.
	Wheels string `json:"wheels,omitempty"`
	// Picked says that the host chose On, for a job whose sender named no machine.
	Picked bool `json:"picked,omitempty"`

	// Title is the first meaningful line of its code, and Made names its first few outputs. Both are only for lists.
	Labels Labels   `json:"labels,omitempty"`
	Title  string   `json:"title,omitempty"`
	Made   []string `json:"made,omitempty"`

	// Keyboard says that the machine began the run itself, and added UnsignedArgs.
	Keyboard     bool     `json:"keyboard,omitempty"`
	UnsignedArgs []string `json:"unsigned_args,omitempty"`

	// Wait is how long it stays queued while no machine that could take it is connected.
	Wait      time.Duration `json:"wait"`
	InputSize int64         `json:"input_size,omitempty"`

	Machine string `json:"machine,omitempty"`
	// Claim tells the one attempt that may execute from any other on that machine.
	Claim       string `json:"claim,omitempty"`
	Reset       Reset  `json:"reset,omitzero"`
	CancelAsked bool   `json:"cancel_asked,omitempty"`

	// Reported is what the machine said, and Declared names the Results that it
	// promised. Neither counts until they have become Outcome and Results.
	Reported Outcome     `json:"reported,omitzero"`
	Declared storage.Ref `json:"declared,omitzero"`
	// HostConnections are those among the Declared results that the host has made.
	HostConnections []Connection `json:"host_connections,omitempty"`

	Outcome Outcome `json:"outcome,omitzero"`
	// Refusal is what the Outcome of a refused run puts into words, if the reason has a code.
	Refusal *refusal.Error `json:"refusal,omitempty"`
	Results storage.Ref    `json:"results,omitzero"`
	Logs    Logs           `json:"logs,omitzero"`
	// Closed says that nothing more is taken from the machine. A lost run stays
	// open for what arrives late.
	Closed bool `json:"closed,omitempty"`
	// StoredBytes is what the run counts against its machine's budget.
	StoredBytes int64 `json:"stored_bytes,omitempty"`

	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Finished  time.Time `json:"finished,omitzero"`
}

// WhyRefused returns the reason of a run that was refused.
func (r Run) WhyRefused() error {
	if r.Refusal != nil {
		return r.Refusal
	}
	return errors.New(r.Outcome.Error)
}

// Open reports whether the run has started and its machine may still send results.
func (r Run) Open() bool { return r.Machine != "" && !r.Closed }

// An Update is news of an unfinished run: more of a log, or else Progress for the user. Each has the present Note.
type Update struct {
	Note string `json:"note,omitempty"`
	// Code is set if a front end has to act on the Note.
	Code   refusal.Code `json:"code,omitempty"`
	Stream Stream       `json:"stream"`
	Data   []byte       `json:"-"`

	Progress meter.Progress `json:"progress,omitzero"`
}

// A MachineState is what a machine is doing.
type MachineState string

// The states of a machine.
const (
	Idle        MachineState = "idle"
	Busy        MachineState = "busy"
	Offline     MachineState = "offline"
	Resetting   MachineState = "resetting"
	Quarantined MachineState = "quarantined"
)
