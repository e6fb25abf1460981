package host

import (
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage/bucket"
)

// A holdup is what the host knows of a bucket that is in a run's way.
type holdup struct {
	// fault is what the host itself found wrong, if anything.
	fault string
	// checks counts the checks that the bucket has passed in this stage.
	checks   int
	checking bool
	// detour keeps the run in the embedded bucket.
	detour bool
}

// bucketFor returns where l's machine uploads. A local VM reaches nothing but the host,
// and one that is to be reset has no time to wait for a bucket that is failing it.
func (h *Host) bucketFor(l *live) bucket.Bucket {
	m := h.machines[l.Machine]
	if m != nil && m.reset != nil && (l.trouble != "" || l.holdup.fault != "") {
		l.holdup.detour = true
	}
	if l.holdup.detour || m != nil && m.plan.Pool != "" {
		return h.Embedded
	}
	return h.Bucket
}

// blameBucket tells those who follow l of a failure on the host's side, or with nil of its end.
func (h *Host) blameBucket(l *live, err error) {
	if l.holdup.fault = ""; err != nil {
		l.holdup.fault = text.Clip(err.Error(), 400)
	}
	l.changed.fire()
}

// uploadDeadline is the end of the stage in which a machine uploads. The host tries the
// bucket halfway there and at the end, and starts the time again if that fails. So a
// bucket that is down or full loses no run, and a machine's own word gains it no time.
func (h *Host) uploadDeadline(l *live) (time.Time, func()) {
	at, allowed := l.stageEnd, max(h.LostAfter, time.Minute)+transferTime(l.StoredBytes)
	switch {
	case l.holdup.checking:
		return time.Now().Add(time.Hour), func() {}
	case l.holdup.checks == 0:
		at = at.Add(-allowed / 2)
	}
	size := min(l.StoredBytes, job.MaxPieceSize)
	return at, func() {
		l.holdup.checking = true
		h.arm(l)
		h.work.Go(func() {
			err := bucket.Check(h.ctx, h.Bucket, size)
			h.mu.Lock()
			defer h.mu.Unlock()
			l.holdup.checking = false
			if h.runs[l.ID] != l || h.ctx.Err() != nil {
				return
			}
			if l.holdup.checks++; err != nil {
				h.logFor(l.Machine, "run %s waits for the bucket: %v", l.ID, err)
				l.holdup.checks, l.stageEnd = 0, time.Now().Add(allowed)
			}
			h.blameBucket(l, err)
			h.arm(l)
		})
	}
}
