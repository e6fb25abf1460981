package scheduler

import (
	"cmp"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
)

// Cancel ends a queued run, or tells a started one's machine to kill it. It takes
// effect even if the host's disk is full, and is then recorded when there is room.
func (s *Scheduler) Cancel(id string) error {
	return s.loop.Do(func() error {
		r := s.runs[id]
		if r == nil {
			return s.cancelLost(id)
		}
		if err := r.cancel(); err != nil {
			return refusal.PastCancelling.Because(err)
		}
		trouble := cmp.Or(r.machineTrouble, r.bucketFault)
		if trouble != "" && r.Reported.State != "" {
			r.lose(forGood, "cancelled while %s could not deliver the outputs: %s", r.Machine, trouble)
		}
		return nil
	})
}

// cancelLost cancels a run that was given up, and may still be going. Its machine hears of this when it returns.
func (s *Scheduler) cancelLost(id string) error {
	record, err := s.ended(id)
	if err != nil || !record.Open() {
		return err
	}
	cancelled, err := job.Advance(record, job.Cancel{}, time.Now())
	if err == nil {
		err = s.commit(record, cancelled, time.Now(), s.Ledger.Runs.Update)
	}
	if err != nil && s.deliveries.MarkCancelled(id) != nil {
		return refusal.HostFailed.Because(err)
	}
	return nil
}

// cancel fails only if the run is past cancelling.
func (r *run) cancel() error {
	err := r.advance(job.Cancel{}, time.Now())
	if wire.IsFinal(err) {
		return err
	}
	r.tellToStop()
	if err != nil {
		r.s.control.LogFor(r.Machine, "run %s is cancelled, which cannot be recorded yet: %v", r.ID, err)
		_ = r.s.deliveries.MarkCancelled(r.ID) // Without the mark, the cancellation holds only while this host runs.
		r.cancelInMemory()
		r.cannotStore()
		r.s.dispatch()
	} else if r.State == job.Cancelled {
		r.drop()
	}
	return nil
}

// cancelInMemory acts on a cancellation that is not in the ledger yet.
func (r *run) cancelInMemory() {
	r.CancelAsked = true // It goes into the ledger with the run's next change.
	r.s.endGrants()
	if r.State == job.Queued {
		r.enter(withheld, nil)
		r.clock.retryLater(func() { _ = r.cancel() })
	}
}
