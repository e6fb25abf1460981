package host

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// Cancel ends a queued run, or tells a started one's machine to kill it. It takes
// effect even if the host's disk is full, and is then recorded when there is room.
func (h *Host) Cancel(id string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.runs[id]
	if l == nil {
		return h.cancelLost(id)
	}
	if err := h.cancel(l); err != nil {
		return err
	}
	if trouble := cmp.Or(l.trouble, l.holdup.fault); trouble != "" && l.Reported.State != "" {
		h.lose(l, true, "cancelled while %s could not deliver the outputs: %s", l.Machine, trouble)
	}
	return nil
}

// cancelLost cancels a run that was given up, and may still be going. Its machine hears of this when it returns.
func (h *Host) cancelLost(id string) error {
	run, err := h.settled(id)
	if err != nil || !run.Open() {
		return err
	}
	err = h.advance(&live{Run: run}, job.Cancel{}, time.Now())
	if err != nil && h.markCancelled(id) != nil {
		return wire.Final("%v", err)
	}
	return nil
}

// cancel fails only if l is past cancelling.
func (h *Host) cancel(l *live) error {
	err := h.advance(l, job.Cancel{}, time.Now())
	if wire.IsFinal(err) {
		return err
	}
	l.tellToStop()
	if err != nil {
		h.logFor(l.Machine, "run %s is cancelled, which cannot be recorded yet: %v", l.ID, err)
		_ = h.markCancelled(l.ID) // Without the mark, the cancellation holds for as long as this host runs.
		h.cannotStore(l)
		h.oweCancel(l)
		h.dispatch()
	} else if l.State == job.Cancelled {
		h.drop(l)
	}
	return nil
}

// oweCancel acts on a cancellation that is not in the ledger yet. A queued run is offered to no one.
func (h *Host) oweCancel(l *live) {
	l.CancelAsked = true // It goes into the ledger with the run's next change.
	if l.State == job.Queued {
		l.hold(nil)
		h.dequeue(l)
		l.owed, l.owedAt = func() { _ = h.cancel(l) }, time.Now().Add(retryDelay)
		h.arm(l)
	}
}

const cancelSuffix = ".cancelled"

// cancelMark is the path of an empty file which tells the next host that a run was cancelled.
// A disk that has no room for data usually still has room for a name.
func (h *Host) cancelMark(id string) string { return filepath.Join(h.Spool, id+cancelSuffix) }

func (h *Host) markCancelled(id string) error { return os.WriteFile(h.cancelMark(id), nil, 0o600) }

// readCancelMark takes up a cancellation that was marked, and not recorded.
func (h *Host) readCancelMark(l *live) {
	if _, err := os.Stat(h.cancelMark(l.ID)); err == nil {
		h.oweCancel(l)
	}
}

// cannotStore notes that the host has failed to store something of l.
func (h *Host) cannotStore(l *live) {
	l.unstored = true
	l.changed.fire()
}

// cancelUnrecorded reports whether all that is left of cancelling l is for the host to store its end.
func (l *live) cancelUnrecorded() bool {
	stopped := l.State == job.Queued || l.holder != nil || l.Reported.State != ""
	return l.CancelAsked && l.unstored && stopped
}
