package scheduler

import (
	"fmt"
	"strings"
	"time"

	"playpen/internal/host/delivery"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// A phase is what the scheduler is doing with a run. Unlike a job.State, it does not outlive the host.
type phase int

const (
	untracked phase = iota // The scheduler has not taken it up yet, or is done with it.
	waiting                // It is in the queue.
	offered                // Its holder may ask to start it.
	withheld               // It was cancelled in the queue, and the ledger cannot record that yet.
	started                // It belongs to one machine for good. It has a holder while that machine is attached.
	sealing                // Its logs and receipt are being stored, and nothing may change them.
)

// A run is one that the host is still working on.
type run struct {
	// Only advance changes the record, apart from a cancellation that cannot be stored.
	job.Run
	// Only enter changes the phase and the holder.
	phase  phase
	holder *connection

	s        *Scheduler
	delivery *delivery.Delivery
	clock    clock

	// cutOffers counts the offers that a cut connection ended, and declined lists the machines that would not start it.
	cutOffers int
	declined  []string
	// room is the most that its machine was promised for outputs.
	room int64
	// machineTrouble is why its machine says that it cannot deliver, and bucketFault is what the host found wrong.
	machineTrouble, bucketFault string
	// detour keeps its results in the embedded bucket.
	detour bool
	// deferredLoss is a loss that came while it was being sealed.
	deferredLoss *job.Lose
	// stream is that of a shell or a forwarded port, from its start until its sender takes it.
	stream *wire.Stream
	// traffic, if set, lists the connections that the host has made for it.
	traffic func() []job.Connection
	// unstored says that the host has failed to store something of it since it last recorded a change.
	unstored bool
}

// track starts to work on a run that is in the ledger.
func (s *Scheduler) track(record job.Run) *run {
	r := &run{Run: record, s: s, delivery: s.deliveries.Open(record)}
	r.clock = clock{run: r, aloneSince: time.Now()}
	if record.State == job.Queued {
		r.enter(waiting, nil)
	} else {
		r.enter(started, nil)
	}
	r.clock.beginStep()
	return r
}

// resume tracks a run that this host or an earlier one has worked on before, and may have been unable to cancel.
func (s *Scheduler) resume(record job.Run) *run {
	r := s.track(record)
	if s.deliveries.IsMarkedCancelled(r.ID) {
		r.cancelInMemory()
	}
	return r
}

// enter makes every change of a run's phase and holder, and keeps the scheduler's tables in step with them.
func (r *run) enter(next phase, holder *connection) {
	s := r.s
	if r.phase == waiting {
		s.queue.remove(r)
	}
	switch next {
	case untracked:
		delete(s.runs, r.ID)
		delete(s.active, r.ID)
	case waiting:
		s.runs[r.ID] = r
		delete(s.active, r.ID)
		s.queue.insert(r)
	default:
		s.runs[r.ID], s.active[r.ID] = r, r
	}
	if r.holder != nil && r.holder != holder {
		r.closeStream()
		delete(r.holder.runs, r.ID)
	}
	if holder != nil {
		holder.runs[r.ID] = r
		holder.Expect(len(holder.runs), holder.streamCount)
	}
	r.phase, r.holder = next, holder
	r.publish()
}

// advance records an event durably, and only then acts as if it had happened.
// Its error is final if the run's state rules the event out.
func (r *run) advance(e job.Event, now time.Time) error {
	return r.advanceWith(r.s.Ledger.Runs.Update, e, now)
}

// A write stores a run, in one step with other records.
type write func(job.Run, ...ledger.Record) error

// writeWithNext leaves a change to be stored with the run's next one. A crash before then undoes it.
func writeWithNext(job.Run, ...ledger.Record) error { return nil }

func (r *run) advanceWith(store write, e job.Event, now time.Time) error {
	before := r.State
	next, err := job.Advance(r.Run, e, now)
	if err != nil {
		return wire.Final("%v", err)
	}
	if err := r.s.commit(r.Run, next, now, store); err != nil {
		return err
	}
	r.Run, r.unstored = next, false
	r.s.endGrants()
	if r.phase == offered && r.State == job.Running {
		r.enter(started, r.holder)
	}
	r.publish()
	if r.State != before {
		r.clock.retry = nil
		r.clock.beginStep()
		if r.State.Final() {
			r.s.Logf("run %s: %s", r.ID, strings.TrimSuffix(string(r.State)+": "+r.Outcome.Error, ": "))
		}
	}
	return nil
}

// commit stores a run, in one step with what its change means for its workspace and its machine.
func (s *Scheduler) commit(before, after job.Run, now time.Time, store write) error {
	var records []ledger.Record
	starts := before.Machine == "" && after.Machine != ""
	w, open := s.workspaces.find(after.Workspace)
	if open && (starts || after.State.Final()) {
		w.LastUsed = now
		if starts {
			w.Runs++
		} else if after.Live.Action == job.ActionStart {
			w = s.workspaces.afterStart(w, after)
		}
		records = append(records, w)
	}
	switch {
	case after.Machine == "" || after.Machine == job.LocalMachine:
	case starts:
		history := s.machines.Get(after.Machine).AfterStart(after)
		if c := s.fleet.runners[after.Machine]; c != nil {
			history.Unconfined = c.about.Unconfined
		}
		records = append(records, history, ledger.KeyUse{Machine: after.Machine, Unconfined: after.Unconfined})
	case after.State == job.Lost && before.State != job.Lost && !s.isRevoked(after.Machine):
		records = append(records, s.machines.Get(after.Machine).AfterLoss())
	}
	if err := store(after, records...); err != nil {
		return err
	}
	for _, record := range records {
		switch record := record.(type) {
		case ledger.Workspace:
			s.workspaces.remember(record)
		case ledger.History:
			s.machines.Remember(record)
		}
	}
	return nil
}

// drop ends the work on a run, and gives its place to the next.
func (r *run) drop() {
	r.enter(untracked, nil)
	r.clock.stop()
	r.delivery.Close()
	r.s.workspaces.afterRun(r.Run)
	if len(r.s.runs) == 0 {
		r.s.idleSince = time.Now()
	}
	r.s.dispatch()
}

// publish tells the run's delivery, and so its followers, how it stands.
func (r *run) publish() {
	status := delivery.Status{Run: r.Run, Sealing: r.phase == sealing}
	if r.holder != nil {
		status.Holder = r.holder.Session
	} else if r.phase == waiting && r.On != "" {
		status.Reset = r.s.machines.Get(r.On).Meter()
	}
	jobStopped := r.State == job.Queued || r.holder != nil || r.Reported.State != ""
	if r.CancelAsked && r.unstored && jobStopped {
		status.Code, status.Note = refusal.CancelUnrecorded, refusal.CancelUnrecorded.With(nil).Error()
	} else {
		status.Note = r.note()
	}
	r.delivery.Publish(status)
}

// note says why the run is not moving, if it is not.
func (r *run) note() string {
	switch {
	case r.bucketFault != "" && r.machineTrouble == "":
		return "the results wait on " + r.Machine + " until they can be stored: " + r.bucketFault
	case r.holder != nil && r.machineTrouble != "":
		return r.Machine + " cannot deliver the results, and keeps trying: " + r.machineTrouble
	case r.holder != nil || r.phase == sealing || r.State.Final():
		return ""
	case r.phase == started:
		return fmt.Sprintf("%s is out of reach; the job goes on there, and is lost after %s of silence",
			r.Machine, text.Duration(r.s.LostAfter))
	case r.s.fleet.anyoneFor(&r.Run):
		return r.s.fleet.whyQueued(&r.Run)
	case r.On == job.LocalMachine:
		return ""
	}
	return r.s.fleet.whyAlone(&r.Run)
}

func (r *run) tellToStop() {
	if r.holder != nil {
		r.holder.Send(wire.New(wire.OpCancel, r.ID, nil))
	}
}

// cannotStore notes that the host has failed to store something of the run.
func (r *run) cannotStore() {
	r.unstored = true
	r.publish()
}

// retryEnd has end try again to record the end of the run, unless a machine takes the run up first.
func (r *run) retryEnd(err error, end func()) {
	r.s.control.LogFor(r.Machine, "run %s: %v; trying again", r.ID, err)
	r.cannotStore()
	r.clock.retryLater(end)
}

// refuse ends a run that has not started.
func (r *run) refuse(reason error) error {
	if err := r.advance(job.Refuse{Reason: reason}, time.Now()); err != nil {
		r.retryEnd(err, func() { _ = r.refuse(reason) })
		return err
	}
	r.tellToStop()
	r.drop()
	return nil
}
