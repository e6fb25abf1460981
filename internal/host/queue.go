package host

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/signing"
)

var (
	errStopping  = errors.New("playpen-serve is stopping")
	errLocalOnly = refusal.LocalOnly.With(nil)
)

// Submit durably queues a signed job, whose content must be in the share. Wait,
// inputSize and picked are as in job.Run. Submitting the same job again changes nothing.
func (h *Host) Submit(bundle []byte, wait time.Duration, inputSize int64, picked bool) error {
	verified, err := signing.Verify[job.Job](bundle, h.Trusted)
	if err != nil {
		return wire.Final("playpen-serve cannot verify the job: %v; if the keys were changed, restart it", err)
	}
	j := verified.Predicate()
	run := job.Run{
		ID: j.ID, State: job.Queued, Statement: verified.Pin(), Index: j.Index, Stdin: j.Stdin,
		Script: j.Script, Command: j.Command, On: j.Machine, Timeout: j.Limits.Timeout(),
		Workspace: j.Workspace, Unconfined: j.Unconfined, Picked: picked,
		Wait: wait, InputSize: inputSize, Submitted: time.Now(),
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	switch known, err := h.Ledger.Run(run.ID); {
	case h.ctx.Err() != nil:
		return errStopping
	case !h.minds(run):
		return errLocalOnly
	case err == nil && known.Statement == run.Statement:
		return nil
	case err == nil:
		return wire.Final("another job has the ID %s", run.ID)
	case !errors.Is(err, ledger.ErrNotFound):
		return wire.Final("%v", err)
	case h.queue.length() >= job.MaxQueued:
		return wire.Final("the limit of %d queued runs is reached; wait, or cancel some", job.MaxQueued)
	}
	if _, ok := h.open(run.Workspace); run.Workspace.IsSet() && !ok {
		return h.whyClosed(run.Workspace)
	}
	if err := h.Ledger.CheckPresent(); err != nil {
		return wire.Final("%v", err)
	}
	if err := h.checkSpace(); err != nil {
		return err
	}
	if err := h.Ledger.Add(run, bundle); err != nil {
		return wire.Final("cannot record the run: %v", err)
	}
	h.track(run)
	h.dispatch()
	return nil
}

// settled returns a run that is not live.
func (h *Host) settled(id string) (job.Run, error) {
	run, err := h.Ledger.Run(id)
	switch {
	case err != nil:
		return run, wire.Final("run %s: %v", id, err)
	case !run.State.Final():
		return run, errLocalOnly
	}
	return run, nil
}

func (l *live) tellToStop() {
	if l.holder != nil {
		l.holder.send(wire.New(wire.OpCancel, l.ID, nil))
	}
}

// dispatch offers each machine that has room the oldest runs that it may take.
func (h *Host) dispatch() {
	h.review()
	h.fleetChanged.fire()
	for _, s := range h.waiting {
		for len(h.queue) > 0 && len(s.runs) < s.slots {
			l := h.next(s)
			if l == nil {
				break
			}
			h.dequeue(l)
			l.hold(s)
			h.beginStage(l)
			w, ok := h.open(l.Workspace)
			s.send(wire.New(wire.OpOffer, l.ID, wire.Offer{NewWorkspace: ok && w.Runs == 0}))
		}
	}
	h.startLocal()
}

// next returns the oldest queued run that s may be offered, if any.
func (h *Host) next(s *session) (oldest *live) {
	m := h.machine(s.machine)
	if !m.takes(m.wear.Holder) {
		return nil
	}
	for _, other := range s.runs {
		if m.solo(other) {
			return nil
		}
	}
	lines := [][]*live{h.queue[s.machine]}
	if job.MayRunOn("", s.machine) && m.takes(job.Workspace{}) && !m.distrusted(job.Workspace{}) {
		lines = append(lines, h.queue[""])
	}
	var taken job.Workspace
	takeoverAhead := s.offeredUnconfined()
	for _, line := range lines {
		i := slices.IndexFunc(line, func(l *live) bool {
			if l.Workspace.IsSet() && (l.Workspace == taken || h.inUse(l.Workspace, true)) {
				taken = l.Workspace
				return false
			}
			if m.barred(l) || takeoverAhead && !l.named() {
				taken = l.Workspace // Its later runs keep their turn.
				return false
			}
			return m.takes(l.Workspace) && (len(s.runs) == 0 || !m.solo(l)) && (!slices.Contains(l.declined, s.machine) || !h.untried(l))
		})
		if i >= 0 && (oldest == nil || line[i].Submitted.Before(oldest.Submitted)) {
			oldest = line[i]
		}
	}
	return oldest
}

// requeue takes back an offer. Nothing has executed, so any machine may have it.
func (h *Host) requeue(l *live) {
	l.hold(nil)
	h.enqueue(l)
}

// refuse ends a queued run.
func (h *Host) refuse(l *live, format string, args ...any) error {
	if err := h.advance(l, job.Refuse{Reason: fmt.Errorf(format, args...)}, time.Now()); err != nil {
		h.retryLater(l, err, func() { _ = h.refuse(l, format, args...) })
		return err
	}
	l.tellToStop()
	h.drop(l)
	return nil
}

// anyoneFor reports whether a machine that is connected or being reset could take l, now or later.
func (h *Host) anyoneFor(l *live) bool {
	if l.On != "" {
		return h.machines[l.On] != nil && h.expectedFor(l.On, l)
	}
	for name := range h.machines {
		if h.expectedFor(name, l) {
			return true
		}
	}
	return false
}

// Assigned returns the run with that ID if machine has been given it and may still need its files.
func (h *Host) Assigned(machine, id string) (job.Run, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.runs[id]; l != nil && l.holder != nil && l.holder.machine == machine {
		return l.Run, true
	}
	return job.Run{}, false
}
