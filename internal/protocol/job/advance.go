package job

import (
	"errors"
	"fmt"
	"time"

	"playpen/storage"
)

// An Event is something that happens to a run.
type Event interface{ event() }

type (
	// Start lets one attempt on one machine execute.
	Start struct {
		Machine, Claim string
		Reset          Reset
	}
	// Refuse ends a run that has not started.
	Refuse struct{ Reason error }
	// Cancel ends a queued run, and asks a running one to stop.
	Cancel struct{}
	// Report is the machine's word on how the job ended, and on the outputs to come.
	Report struct {
		Outcome     Outcome
		Results     storage.Ref
		OutputBytes int64
		// Made is as in Run.
		Made []string
		// HostConnections is what the host has added to those Results.
		HostConnections []Connection
	}
	// Store says that all that was reported is in the bucket and has been checked.
	Store struct{ Logs Logs }
	// Lose gives up on a started run. ForGood also refuses what may arrive later.
	Lose struct {
		Reason  string
		Logs    Logs
		ForGood bool
	}
	// Abandon gives up on a queued run that may have been executed without this host's knowledge.
	Abandon struct{ Reason string }
)

func (Start) event()   {}
func (Refuse) event()  {}
func (Cancel) event()  {}
func (Report) event()  {}
func (Store) event()   {}
func (Lose) event()    {}
func (Abandon) event() {}

// Advance returns what r becomes when e happens. It holds every change of state.
// Start and Report may be repeated, since their answers can get lost.
func Advance(r Run, e Event, now time.Time) (Run, error) {
	end := func(o Outcome) {
		if !r.State.Final() { // A lost run stays lost, whatever is attached to it.
			r.State, r.Outcome, r.Finished = o.State, o, now
		}
	}
	switch e := e.(type) {
	case Start:
		if r.State == Running && r.Machine == e.Machine && r.Claim == e.Claim {
			return r, nil
		}
		if r.State == Queued && e.Machine != "" && e.Claim != "" && MayRunOn(r.On, e.Machine) {
			r.State, r.Machine, r.Claim, r.Reset, r.Started = Running, e.Machine, e.Claim, e.Reset, now
			return r, nil
		}
	case Refuse:
		if r.State == Queued {
			end(Ended(Refused, e.Reason.Error()))
			errors.As(e.Reason, &r.Refusal)
			return r, nil
		}
	case Abandon:
		if r.State == Queued {
			end(Ended(Lost, e.Reason))
			return r, nil
		}
	case Cancel:
		if r.State == Queued {
			end(Ended(Cancelled, "cancelled before it started"))
			return r, nil
		}
		if r.Open() {
			r.CancelAsked = true
			return r, nil
		}
	case Report:
		if r.Open() {
			return r.reported(e)
		}
	case Store:
		if r.Open() && r.Reported.State != "" {
			end(r.Reported)
			r.Outcome.Truncated = r.Reported.Truncated
			r.Results, r.Closed = r.Declared, true
			return r.withLogs(e.Logs), nil
		}
	case Lose:
		if r.Open() {
			end(Ended(Lost, e.Reason))
			r.Closed = e.ForGood
			return r.withLogs(e.Logs), nil
		}
	}
	return r, fmt.Errorf("run %s is %s, which rules out %T", r.ID, r.State, e)
}

func (r Run) reported(e Report) (Run, error) {
	outcome, err := e.Outcome.checked()
	switch {
	case err != nil:
		return r, err
	case r.Reported.State == "":
		r.Reported, r.Declared, r.HostConnections = outcome, e.Results, e.HostConnections
		if !r.Live.Action.IsCopy() { // The outputs of those are for Playpen itself.
			r.Made = e.Made
		}
		r.StoredBytes += e.OutputBytes + e.Results.Size
	case r.Reported != outcome || r.Declared != e.Results:
		return r, errors.New("the report differs from an earlier one")
	}
	if r.State == Running {
		r.State = Uploading
	}
	return r, nil
}

func (r Run) withLogs(logs Logs) Run {
	for stream, ref := range logs {
		if ref != r.Logs[stream] {
			r.StoredBytes += ref.Size
		}
	}
	r.Logs = logs
	return r
}
