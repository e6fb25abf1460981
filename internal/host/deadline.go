package host

import (
	"cmp"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// slowestLink is the speed, in bytes a second, below which a transfer counts as stalled.
const slowestLink = 64 << 10

// retryDelay is how soon the host tries again when its own disk has failed it.
const retryDelay = 5 * time.Second

// forcedDrain is how long a machine has to deliver what a forced reset has stopped.
const forcedDrain = 10 * time.Second

func transferTime(bytes int64) time.Duration { return time.Duration(bytes/slowestLink) * time.Second }

// beginStage starts the clock for what l's machine has to do next, so that no
// machine holds a run for ever by stalling.
func (h *Host) beginStage(l *live) {
	allowed := max(h.LostAfter, time.Minute)
	switch {
	case l.State == job.Queued:
		allowed += transferTime(l.InputSize)
	case l.Reported.State == "":
		// The rest of the logs is sent, and the outputs are hashed, before the report.
		allowed += l.Timeout + transferTime(2*job.MaxLogSize)
	default:
		allowed += transferTime(l.StoredBytes)
	}
	l.stageBegan = time.Now()
	l.stageEnd = l.stageBegan.Add(allowed)
	h.arm(l)
}

// deadline returns when the host gives up on l as things stand, if ever, and how.
// It uses the monotonic clock, which stands still while the host sleeps.
func (h *Host) deadline(l *live) (time.Time, func()) {
	at, giveUp := h.ownDeadline(l)
	if end, draining := h.drainEnd(l); draining && giveUp != nil && end.Before(at) {
		return end, func() {
			h.lose(l, true, "%s had to be reset before it delivered the run; for slow uploads, set it up with a longer --drain", l.Machine)
		}
	}
	return at, giveUp
}

func (h *Host) ownDeadline(l *live) (time.Time, func()) {
	switch {
	case l.sealing:
	case l.owed != nil:
		return l.owedAt, l.owed
	case l.State == job.Queued && l.holder != nil:
		return l.stageEnd, func() {
			_ = h.refuse(l, "%s took too long to fetch the job; check its network and its log", l.holder.machine)
		}
	case l.State == job.Queued:
		if l.Wait != job.NoWait && !h.anyoneFor(l) {
			return l.aloneSince.Add(l.Wait), func() { _ = h.refuse(l, "%w", h.nobodyCame(l)) }
		}
	case l.holder == nil && l.aloneSince.Add(h.LostAfter).Before(l.stageEnd):
		return l.aloneSince.Add(h.LostAfter), func() {
			h.lose(l, false, "%s was silent for %s, the limit that lost_after sets; if it returns, what it sends is still kept", l.Machine, text.Duration(h.LostAfter))
		}
	case l.Reported.State != "" && l.holdup.checks < 2:
		return h.uploadDeadline(l)
	default:
		// One that stalls again after coming back late would hold its slot for ever.
		return l.stageEnd, func() {
			h.lose(l, l.State == job.Lost, "%s did not finish the run in time: %s", l.Machine, cmp.Or(l.trouble, "check its log"))
		}
	}
	return time.Time{}, nil
}

// drainEnd returns when a started run must have been delivered if its machine is
// waiting to be reset. A job has its own time first, unless the reset is forced.
func (h *Host) drainEnd(l *live) (_ time.Time, draining bool) {
	m := h.machines[l.Machine]
	if m == nil || m.reset == nil {
		return time.Time{}, false
	}
	if m.reset.forced {
		return m.reset.began.Add(min(m.plan.Drain, forcedDrain)), true
	}
	ended := l.stageBegan
	if l.State == job.Running {
		ended = ended.Add(l.Timeout)
	}
	if ended.Before(m.reset.began) {
		ended = m.reset.began
	}
	return ended.Add(m.plan.Drain), true
}

func (h *Host) nobodyCame(l *live) error {
	waited := text.Duration(l.Wait)
	if why := h.takeoverInTheWay(l); why != "" {
		return wire.Final("no machine could take the job (waited %s); %s", waited, why)
	}
	for name, m := range h.machines {
		if m.quarantined() && h.answersTo(name, l.On) {
			return wire.Final("%s", m.quarantine())
		}
	}
	if l.On != "" {
		return refusal.MachineOffline.With(refusal.Fields{"machine": l.On, "waited": waited})
	}
	return refusal.NoMachine.With(refusal.Fields{"waited": waited})
}

// arm sets l's timer. Call it after anything that may bring the deadline closer.
func (h *Host) arm(l *live) {
	if at, giveUp := h.deadline(l); giveUp != nil {
		h.wake(l, time.Until(at))
	}
}

// retryLater has the end of a run recorded once the disk allows, unless a machine takes the run up first.
func (h *Host) retryLater(l *live, err error, end func()) {
	h.logFor(l.Machine, "run %s: %v; trying again", l.ID, err)
	h.cannotStore(l)
	l.owed, l.owedAt = end, time.Now().Add(retryDelay)
	h.arm(l)
}

func (h *Host) wake(l *live, after time.Duration) {
	if l.timer != nil {
		l.timer.Reset(after)
		return
	}
	l.timer = time.AfterFunc(after, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		switch at, giveUp := h.deadline(l); {
		case h.runs[l.ID] != l || h.ctx.Err() != nil || giveUp == nil:
		case time.Now().Before(at):
			h.arm(l)
		default:
			giveUp()
		}
	})
}
