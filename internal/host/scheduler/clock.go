package scheduler

import (
	"cmp"
	"time"

	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage/bucket"
)

const (
	// slowestLink is the speed, in bytes a second, below which a transfer counts as stalled.
	slowestLink = 64 << 10
	// retryDelay is how soon the host tries again when its own disk has failed it.
	retryDelay = 5 * time.Second
)

func transferTime(bytes int64) time.Duration { return time.Duration(bytes/slowestLink) * time.Second }

// A clock keeps a run's deadline, so that no machine holds a run for ever by stalling.
// It uses monotonic time, which stands still while the host sleeps.
type clock struct {
	run *run
	// aloneSince is when the run was last left with no machine to hear from.
	aloneSince time.Time
	// A step is what the machine has to do next: fetch the job, run it, or upload.
	stepBegan, stepEnd time.Time
	probe              probePhase
	// retry is set while the run's end could not be stored. It takes the place of the run's own deadline.
	retry *deadline
	timer *time.Timer
}

// A deadline is what the host does at a certain time if nothing changes.
type deadline struct {
	at  time.Time
	act func()
}

// A probePhase says how far the host has come in making sure that a slow upload is not the bucket's fault.
type probePhase int

const (
	probeHalfway probePhase = iota
	probeAtEnd
	probesPassed
	probing
)

func (c *clock) stepTime() time.Duration {
	r := c.run
	allowed := max(r.s.LostAfter, time.Minute)
	switch {
	case r.State == job.Queued:
		return allowed + transferTime(r.InputSize)
	case r.Reported.State == "" && r.Timeout == 0:
		return 100 * job.MaxTimeout // It was signed to go on until it is cancelled, or its machine is reset.
	case r.Reported.State == "":
		// The rest of the logs is sent, and the outputs are hashed, before the report.
		return allowed + r.Timeout + transferTime(2*job.MaxLogSize)
	}
	return allowed + transferTime(r.StoredBytes)
}

func (c *clock) beginStep() {
	c.stepBegan = time.Now()
	c.stepEnd = c.stepBegan.Add(c.stepTime())
	c.arm()
}

func (c *clock) retryLater(act func()) {
	c.retry = &deadline{time.Now().Add(retryDelay), act}
	c.arm()
}

// next returns the run's deadline as things stand, or nil. A reset of its machine may bring it forward.
func (c *clock) next() *deadline {
	r, own := c.run, c.own()
	if own == nil || r.Machine == "" {
		return own
	}
	m := r.s.machines.Get(r.Machine)
	if m.Phase() != reset.Resetting {
		return own
	}
	jobEnd := c.stepBegan
	if r.State == job.Running {
		jobEnd = jobEnd.Add(r.Timeout)
	}
	if at := m.DrainDeadline(jobEnd); at.Before(own.at) {
		return &deadline{at, func() {
			if r.Timeout == 0 && r.State == job.Running {
				r.lose(forGood, "%s had to be reset, and a reset waits only as long as "+
					"--drain for a run with no timeout", r.Machine)
				return
			}
			r.lose(forGood, "%s had to be reset before it delivered the run; for slow uploads, "+
				"give `playpen-reimage setup` a longer --drain", r.Machine)
		}}
	}
	return own
}

func (c *clock) own() *deadline {
	r, s := c.run, c.run.s
	silentUntil := c.aloneSince.Add(s.LostAfter)
	switch {
	case r.phase == sealing || r.phase == untracked:
		return nil
	case c.retry != nil:
		return c.retry
	case r.phase == offered:
		return &deadline{c.stepEnd, func() {
			_ = r.refuse(refusal.FetchTooSlow.With(refusal.Fields{"machine": r.holder.Machine}))
		}}
	case r.phase != started:
		if r.Wait == job.NoWait || s.fleet.anyoneFor(&r.Run) {
			return nil
		}
		return &deadline{c.aloneSince.Add(r.Wait), func() { _ = r.refuse(s.fleet.whyNobodyCame(&r.Run)) }}
	case r.holder == nil && silentUntil.Before(c.stepEnd):
		return &deadline{silentUntil, func() {
			r.lose(mayReturn, "%s was silent for %s, the limit that lost_after sets; "+
				"if it returns, what it sends is still kept", r.Machine, text.Duration(s.LostAfter))
		}}
	case r.Reported.State == "" || c.probe == probesPassed:
		return &deadline{c.stepEnd, func() {
			cameBackLate := r.State == job.Lost // If it could come back yet again, it would hold its slot for ever.
			r.lose(cameBackLate, "%s did not finish the run in time: %s",
				r.Machine, cmp.Or(r.machineTrouble, "check its log"))
		}}
	case c.probe == probeHalfway:
		return &deadline{c.stepEnd.Add(-c.stepTime() / 2), c.probeBucket}
	case c.probe == probeAtEnd:
		return &deadline{c.stepEnd, c.probeBucket}
	}
	return &deadline{time.Now().Add(time.Hour), func() {}} // While the probe is under way, only a reset ends the run.
}

// probeBucket tries the bucket, and starts the time for the upload again if that fails.
// So a bucket that is down or full loses no run, and a machine's own word gains it no time.
func (c *clock) probeBucket() {
	r, s := c.run, c.run.s
	size, ifPassed := min(r.StoredBytes, job.MaxPieceSize), c.probe+1
	c.probe = probing
	c.arm()
	s.loop.Go(func() {
		err := bucket.Check(s.loop.Context(), s.Bucket, size)
		s.loop.Run(func() {
			if r.phase == untracked || s.loop.Stopping() {
				return
			}
			c.probe = ifPassed
			if err != nil {
				s.control.LogFor(r.Machine, "run %s waits for the bucket: %v", r.ID, err)
				c.probe, c.stepEnd = probeHalfway, time.Now().Add(c.stepTime())
			}
			r.blameBucket(err)
			c.arm()
		})
	})
}

// arm sets the timer. Call it after anything that may bring the deadline closer.
func (c *clock) arm() {
	d := c.next()
	switch {
	case d == nil:
	case c.timer == nil:
		c.timer = c.run.s.loop.After(time.Until(d.at), c.check)
	default:
		c.timer.Reset(time.Until(d.at))
	}
}

// check acts on the deadline if it has passed, and otherwise waits for it.
func (c *clock) check() {
	if d := c.next(); d != nil && !time.Now().Before(d.at) {
		d.act()
	} else {
		c.arm()
	}
}

func (c *clock) stop() {
	if c.timer != nil {
		c.timer.Stop()
	}
}
