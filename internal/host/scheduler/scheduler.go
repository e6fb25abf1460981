// Package scheduler decides which run goes to which machine, keeps the workspaces, and lets each run start at most
// once. All of its state belongs to the loop: exported methods go there to use it, and the others are called there
// unless they say otherwise.
package scheduler

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"playpen/internal/host/control"
	"playpen/internal/host/delivery"
	"playpen/internal/host/ledger"
	"playpen/internal/host/loop"
	"playpen/internal/host/relay"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/driver"
	"playpen/signing"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

// Options are the parts and settings of a Scheduler.
type Options struct {
	Ledger *ledger.Ledger
	Share  share.Share
	Bucket bucket.Bucket
	// Embedded is the bucket on the host's own disk, which may be Bucket itself. It takes
	// what cannot reach Bucket or wait for it, and Bucket must find that there.
	Embedded bucket.Bucket
	// BucketRoute tells machines how to reach the two.
	BucketRoute wire.Bucket
	// Spool is a folder for the logs of unfinished runs.
	Spool string

	Trusted  signing.PublicKey
	Receipts *signing.Signer

	LostAfter     time.Duration
	MachineBudget int64
	WorkspaceIdle time.Duration
	// CheckSpace says why the disk is too full for a new run. Those that were accepted go on regardless.
	CheckSpace func() error

	// Relay makes connections for jobs, and IsFenced says whether a machine with that plan needs it for all of them.
	Relay    *relay.Relay
	IsFenced func(ledger.Plan) bool

	// Drive carries out a plan, and returns once the machine's old state is erased.
	Drive func(context.Context, ledger.Plan, driver.Laptop) (driver.Fresh, error)
	// Disconnect cuts all of a machine's connections, whatever they are used for. It must not wait.
	Disconnect func(machine string)
	// RunLocal runs the runner of job.LocalMachine until it exits or ctx ends.
	RunLocal func(ctx context.Context) error
	// LocalOnly leaves alone all runs but those of job.LocalMachine.
	LocalOnly bool

	Logf func(format string, args ...any)
}

// A Scheduler is safe for concurrent use.
type Scheduler struct {
	Options

	loop       *loop.Loop
	machines   *reset.Machines
	deliveries *delivery.Deliveries
	control    *control.Server

	runs  map[string]*run
	queue queue
	// active has the runs that are not in the queue, of which there are few.
	active map[string]*run
	// idleSince is when the last run, or the last sandbox on this computer, ended.
	idleSince time.Time

	fleet      fleet
	workspaces workspaces
	local      localRunner
	upgrades   upgrades
	sightings  sightings
}

var errLocalOnly = refusal.LocalOnly.With(nil)

// New takes up the unfinished runs and resets of the ledger. The deadlines of the runs start afresh,
// because their machines could not be heard while the host was down.
func New(o Options) (*Scheduler, error) {
	s := &Scheduler{
		Options: o, runs: map[string]*run{}, queue: queue{}, active: map[string]*run{}, idleSince: time.Now(),
		loop:       loop.New(),
		control:    &control.Server{BucketRoute: o.BucketRoute, LostAfter: o.LostAfter, Logf: o.Logf},
		deliveries: &delivery.Deliveries{Bucket: o.Bucket, Embedded: o.Embedded, Spool: o.Spool, Receipts: o.Receipts},
	}
	s.machines = &reset.Machines{
		Loop: s.loop, Ledger: o.Ledger, Share: o.Share, Trusted: o.Trusted,
		Drive: o.Drive, Disconnect: o.Disconnect, Disabled: o.LocalOnly, Logf: o.Logf,
	}
	s.machines.Start(resetWork{s})
	s.fleet = fleet{machines: s.machines, runners: map[string]*connection{}, chosen: map[string]time.Time{}}
	s.workspaces.s, s.local.s = s, s
	s.upgrades = upgrades{s: s, due: map[string]*upgrade{}}
	s.fleet.upgrades = &s.upgrades
	s.sightings = sightings{s: s, gone: map[string]wire.Sighting{}, displaced: map[string][]time.Time{}}
	if err := s.loop.Do(s.load); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Scheduler) load() error {
	unfinished, err := s.Ledger.Runs.Unfinished()
	if err != nil {
		return err
	}
	if err := errors.Join(s.deliveries.Recover(unfinished), s.workspaces.load()); err != nil {
		return err
	}
	for _, record := range unfinished {
		if s.handles(record.On) {
			s.resume(record)
		}
	}
	for _, w := range s.workspaces.byName {
		if w.Starts > 0 { // It may have been stopped while no server was running.
			s.workspaces.endStaleRuns(w.Workspace)
		}
	}
	return s.prune()
}

// Close stops all work. Unfinished runs stay in the ledger for the next Scheduler.
func (s *Scheduler) Close() {
	s.loop.Run(s.sightings.store)
	s.loop.Close()
}

// handles reports whether this host works on the runs that have that value of job.Run.On.
func (s *Scheduler) handles(on string) bool { return !s.LocalOnly || on == job.LocalMachine }

// checkOpenFor says why the host takes no new job with that value of job.Run.On.
func (s *Scheduler) checkOpenFor(on string) error {
	switch {
	case s.loop.Stopping():
		return loop.ErrStopping
	case !s.handles(on):
		return errLocalOnly
	}
	return nil
}

// Submit durably queues a signed job, whose content must be in the share.
// Submitting the same job again changes nothing.
func (s *Scheduler) Submit(bundle []byte, with job.Submission) error {
	verified, err := signing.Verify[job.Job](bundle, s.Trusted)
	if err != nil {
		return refusal.JobNotVerified.Because(err)
	}
	j := verified.Predicate()
	record := job.Run{
		ID: j.ID, State: job.Queued, Statement: verified.Pin(), Index: j.Index, Stdin: j.Stdin,
		Script: j.Script, Command: j.Command, On: j.Machine, Timeout: j.Limits.Timeout(),
		Workspace: j.Workspace, Unconfined: j.Unconfined, Live: j.Live, Picked: with.Picked,
		Wait: with.Wait, InputSize: with.InputSize, Title: with.Title, Submitted: time.Now(),
	}
	if !j.Live.InSandbox() {
		record.Network = j.Network
	}
	return s.loop.Do(func() error {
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
		}
		started, err := s.workspaces.admit(j, with)
		if err != nil {
			return err
		}
		workspace, _ := s.workspaces.find(j.Workspace)
		packages := j.Surroundings
		if workspace.Live != nil && j.Live.InSandbox() {
			packages = workspace.Live.Policy.Surroundings
		}
		if packages.Container == "" {
			record.Wheels, _, _ = strings.Cut(packages.Wheels, "@")
		}
		record.Labels = workspace.Labels.With(with.Labels)
		if err := record.Labels.Check(); err != nil {
			return refusal.BadLabels.Because(err)
		}
		if err := s.Ledger.CheckPresent(); err != nil {
			return refusal.HostFailed.Because(err)
		}
		if err := s.CheckSpace(); err != nil {
			return refusal.HostDiskFull.Because(err)
		}
		if err := s.Ledger.Runs.Add(record, bundle, started...); err != nil {
			return refusal.RunNotRecorded.Because(err)
		}
		for _, w := range started {
			s.workspaces.remember(w.(ledger.Workspace))
			s.workspaces.announce(record.On)
		}
		s.track(record).supply(with.Secrets)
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
	d, _ := s.deliveries.Find(id)
	if d == nil {
		if record, err := s.ended(id); err == nil {
			return record, nil
		}
		// The run may be on its way into the ledger just now.
		s.loop.Run(func() { d, _ = s.deliveries.Find(id) })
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
	_, status := s.deliveries.Find(id)
	if status.Holder == nil || status.Holder.Machine != machine {
		return job.Run{}, false
	}
	return status.Run, true
}

// Serve speaks the control protocol with machine until stream ends. Closing stream
// must not wait, and must end its reads and writes.
func (s *Scheduler) Serve(machine string, stream io.ReadWriteCloser) {
	s.control.Serve(machine, stream, func(session *control.Session) control.Handler {
		return &connection{Session: session, s: s, runs: map[string]*run{}, sandboxes: map[string]bool{}}
	})
}

// Connected returns the state of each machine that is not offline.
func (s *Scheduler) Connected() map[string]job.MachineState {
	states := map[string]job.MachineState{}
	s.loop.Run(func() {
		for name := range s.fleet.runners {
			states[name] = job.Idle
		}
		for name, m := range s.machines.All() {
			if s.upgrades.holdsUp(name) {
				states[name] = job.Busy
			}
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
	s.loop.Run(func() {
		for name, c := range s.fleet.runners {
			runners[name] = c.about
		}
	})
	return runners
}
