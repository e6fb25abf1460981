package host

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/wire"
)

// A live is a run that the host is still working on. Host.mu guards its fields.
type live struct {
	job.Run
	// holder is the session that the run is offered to or attached to, if any.
	holder *session
	logs   [len(job.Streams)]*spool
	upload *upload
	// dropped counts the offers of it that a cut connection ended, and room is the most that it was promised for outputs.
	dropped int
	room    int64
	// declined lists the machines that would not start it.
	declined []string
	// trouble is why its machine says that it cannot deliver.
	trouble string
	holdup  holdup
	// progress is how far its machine says that a transfer has come.
	progress meter.Progress
	// sealing is set while results are being stored. Nothing may change them then.
	sealing bool
	// lossAfterSeal is a loss that came while the run was being sealed, and has to wait for that.
	lossAfterSeal *job.Lose
	// unstored says that the host has failed to store something of it since it last recorded a change.
	unstored bool
	// owed gives the run up, where the host's own disk has failed that once.
	owed   func()
	owedAt time.Time

	// aloneSince is when the run was last left with no machine to hear from.
	aloneSince           time.Time
	stageBegan, stageEnd time.Time
	timer                *time.Timer
	changed              signal
}

// track starts to work on run.
func (h *Host) track(run job.Run) *live {
	l := &live{Run: run, aloneSince: time.Now()}
	for _, stream := range job.Streams {
		l.logs[stream] = &spool{path: filepath.Join(h.Spool, run.ID+"."+stream.String())}
	}
	h.runs[run.ID], h.active[run.ID] = l, l
	if run.State == job.Queued {
		h.enqueue(l)
	}
	h.beginStage(l)
	return l
}

// advance records an event durably, and only then acts as if it had happened.
func (h *Host) advance(l *live, e job.Event, now time.Time) error {
	next, err := job.Advance(l.Run, e, now)
	if err != nil {
		return wire.Final("%v", err)
	}
	also := h.consequences(l.Run, next, now)
	if err := h.Ledger.Update(next, also...); err != nil {
		return err
	}
	h.remember(also)
	before := l.State
	l.Run, l.unstored = next, false
	l.changed.fire()
	if next.State != before {
		l.owed = nil
		h.beginStage(l)
		if next.State.Final() {
			h.Logf("run %s: %s", l.ID, strings.TrimSuffix(string(next.State)+": "+next.Outcome.Error, ": "))
		}
	}
	return nil
}

// drop ends the work on a run, and gives its place to the next.
func (h *Host) drop(l *live) {
	delete(h.runs, l.ID)
	h.dequeue(l)
	delete(h.active, l.ID)
	l.hold(nil)
	if l.timer != nil {
		l.timer.Stop()
	}
	for _, log := range l.logs {
		log.remove()
	}
	if l.CancelAsked {
		_ = os.Remove(h.cancelMark(l.ID))
	}
	l.changed.fire()
	if len(h.runs) == 0 {
		h.idleSince = time.Now()
		h.emptied.fire()
	}
	h.dispatch()
}

// hold makes s, which may be nil, the holder of l.
func (l *live) hold(s *session) {
	if l.holder != nil {
		delete(l.holder.runs, l.ID)
	}
	if l.holder = s; s != nil {
		s.runs[l.ID], l.owed = l, nil
	}
	l.changed.fire()
}
