// Package scheduler decides which run goes to which machine, keeps the workspaces, and lets each run start at most
// once. All of its state belongs to the loop: exported methods go there to use it, and the others are called there
// unless they say otherwise.
package scheduler

import (
	"context"
	"errors"
	"io"
	"strconv"
	"time"

	"playpen/internal/host/control"
	"playpen/internal/host/delivery"
	"playpen/internal/host/ledger"
	"playpen/internal/host/loop"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage/share"
)

// Options are the parts and settings of a Scheduler. host.Options describes the settings.
type Options struct {
	Loop       *loop.Loop
	Machines   *reset.Machines
	Deliveries *delivery.Deliveries
	Control    *control.Server
	Ledger     *ledger.Ledger
	Share      share.Share
	Trusted    signing.PublicKey

	LostAfter     time.Duration
	MachineBudget int64
	WorkspaceIdle time.Duration
	CheckSpace    func() error
	RunLocal      func(ctx context.Context) error
	LocalOnly     bool
	Logf          func(format string, args ...any)
}

// A Scheduler is safe for concurrent use.
type Scheduler struct {
	Options

	runs  map[string]*run
	queue queue
	// active has the runs that are not in the queue, of which there are few.
	active map[string]*run
	// idleSince is when the last run ended.
	idleSince time.Time

	fleet      fleet
	workspaces workspaces
	local      localRunner
}

var errLocalOnly = refusal.LocalOnly.With(nil)

// New takes up the unfinished runs of the ledger. Their deadlines start afresh,
// because their machines could not be heard while the host was down.
func New(o Options) (*Scheduler, error) {
	s := &Scheduler{
		Options: o, runs: map[string]*run{}, queue: queue{}, active: map[string]*run{}, idleSince: time.Now(),
		fleet: fleet{machines: o.Machines, runners: map[string]*connection{}, chosen: map[string]time.Time{}},
	}
	s.workspaces.s, s.local.s = s, s
	o.Machines.Start(resetWork{s})
	return s, o.Loop.Do(func() error {
		unfinished, err := o.Ledger.Runs.Unfinished()
		if err != nil {
			return err
		}
		if err := errors.Join(o.Deliveries.Recover(unfinished), s.workspaces.load()); err != nil {
			return err
		}
		for _, record := range unfinished {
			if s.handles(record.On) {
				s.resume(record)
			}
		}
		return s.prune()
	})
}

// handles reports whether this host works on the runs that have that value of job.Run.On.
func (s *Scheduler) handles(on string) bool { return !s.LocalOnly || on == job.LocalMachine }

// checkOpenFor says why the host takes no new job with that value of job.Run.On.
func (s *Scheduler) checkOpenFor(on string) error {
	switch {
	case s.Loop.Stopping():
		return loop.ErrStopping
	case !s.handles(on):
		return errLocalOnly
	}
	return nil
}

// checkSpace says why the disk is too full for a new run. Those that were accepted go on regardless.
func (o *Options) checkSpace() error {
	if o.CheckSpace == nil {
		return nil
	}
	return o.CheckSpace()
}

// Submit durably queues a signed job, whose content must be in the share. Wait,
// inputSize and picked are as in job.Run. Submitting the same job again changes nothing.
func (s *Scheduler) Submit(bundle []byte, wait time.Duration, inputSize int64, picked bool) error {
	verified, err := signing.Verify[job.Job](bundle, s.Trusted)
	if err != nil {
		return refusal.JobNotVerified.Because(err)
	}
	j := verified.Predicate()
	record := job.Run{
		ID: j.ID, State: job.Queued, Statement: verified.Pin(), Index: j.Index, Stdin: j.Stdin,
		Script: j.Script, Command: j.Command, On: j.Machine, Timeout: j.Limits.Timeout(),
		Workspace: j.Workspace, Unconfined: j.Unconfined, Picked: picked,
		Wait: wait, InputSize: inputSize, Submitted: time.Now(),
	}
	return s.Loop.Do(func() error {
		if err := s.checkOpenFor(record.On); err != nil {
			return err
		}
		known, err := s.Ledger.Runs.Get(record.ID)
		switch {
		case err == nil && known.Statement == record.Statement:
			return nil
		case err == nil:
			return refusal.RunIDTaken.With(refusal.Fields{"run": record.ID})
		case !errors.Is(err, ledger.ErrNotFound):
			return refusal.HostFailed.Because(err)
		case s.queue.length() >= job.MaxQueued:
			return refusal.QueueFull.With(refusal.Fields{"limit": strconv.Itoa(job.MaxQueued)})
		case record.Workspace.IsSet() && !s.workspaces.isOpen(record.Workspace):
			return s.workspaces.whyClosed(record.Workspace)
		}
		if err := s.Ledger.CheckPresent(); err != nil {
			return refusal.HostFailed.Because(err)
		}
		if err := s.checkSpace(); err != nil {
			return refusal.HostDiskFull.Because(err)
		}
		if err := s.Ledger.Runs.Add(record, bundle); err != nil {
			return refusal.RunNotRecorded.Because(err)
		}
		s.track(record)
		s.dispatch()
		return nil
	})
}

// Follow passes a run's logs to emit from the offsets on, and returns the run once
// it has ended; without wait, as soon as emit has all there is. What emit has not
// been given of a run that has ended is in the bucket.
func (s *Scheduler) Follow(
	ctx context.Context, id string, at job.Offsets, wait bool, emit func(job.Update) error,
) (job.Run, error) {
	d, _ := s.Deliveries.Find(id)
	if d == nil {
		if record, err := s.ended(id); err == nil {
			return record, nil
		}
		// The run may be on its way into the ledger just now.
		s.Loop.Run(func() { d, _ = s.Deliveries.Find(id) })
	}
	if d != nil {
		record, err := d.Follow(ctx, at, wait, emit)
		if err != nil || !record.State.Final() {
			return record, err
		}
	}
	return s.ended(id)
}

// ended returns a run that the host is not working on. It may be called off the loop.
func (s *Scheduler) ended(id string) (job.Run, error) {
	record, err := s.Ledger.Runs.Get(id)
	switch {
	case err != nil:
		return record, refusal.RunNotRead.With(refusal.Fields{"run": id, "problem": err.Error()})
	case !record.State.Final():
		return record, errLocalOnly
	}
	return record, nil
}

// Assigned returns the run with that ID if machine has been given it and may still need its files.
func (s *Scheduler) Assigned(machine, id string) (job.Run, bool) {
	_, status := s.Deliveries.Find(id)
	if status.Holder == nil || status.Holder.Machine != machine {
		return job.Run{}, false
	}
	return status.Run, true
}

// Serve speaks the control protocol with machine until stream ends. Closing stream
// must not wait, and must end its reads and writes.
func (s *Scheduler) Serve(machine string, stream io.ReadWriteCloser) {
	s.Control.Serve(machine, stream, func(session *control.Session) control.Handler {
		return &connection{Session: session, s: s, runs: map[string]*run{}}
	})
}

// Connected returns the state of each machine that is not offline.
func (s *Scheduler) Connected() map[string]job.MachineState {
	states := map[string]job.MachineState{}
	s.Loop.Run(func() {
		for name := range s.fleet.runners {
			states[name] = job.Idle
		}
		for name, m := range s.Machines.All() {
			switch m.Phase() {
			case reset.Quarantined:
				states[name] = job.Quarantined
			case reset.Resetting, reset.Interrupted:
				states[name] = job.Resetting
			}
		}
		for _, r := range s.active {
			if r.holder != nil {
				states[r.holder.Machine] = job.Busy
			}
		}
	})
	return states
}

// Runners returns what each runner that takes work has said of itself, by machine.
func (s *Scheduler) Runners() map[string]wire.About {
	runners := map[string]wire.About{}
	s.Loop.Run(func() {
		for name, c := range s.fleet.runners {
			runners[name] = c.about
		}
	})
	return runners
}
