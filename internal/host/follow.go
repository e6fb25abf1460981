package host

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/text"
)

// Follow passes a run's logs to emit from the offsets on, and returns the run once
// it has ended; without wait, as soon as emit has all there is. What emit has not
// been given of a run that has ended is in the bucket.
func (h *Host) Follow(ctx context.Context, id string, at job.Offsets, wait bool, emit func(job.Update) error) (job.Run, error) {
	buf := make([]byte, 64<<10)
	said, shown := "", meter.Progress{}
	for {
		h.mu.Lock()
		l := h.runs[id]
		if l == nil || l.State.Final() {
			defer h.mu.Unlock()
			return h.settled(id)
		}
		run, note, progress, changed := l.Run, h.note(l), l.progress, l.changed.next()
		h.mu.Unlock()

		if note != said || progress != shown {
			if err := emit(job.Update{Note: note, Progress: progress}); err != nil {
				return run, err
			}
			said, shown = note, progress
		}
		before := at
		for _, stream := range job.Streams {
			if n, _ := l.logs[stream].ReadAt(buf, at[stream]); n > 0 {
				if err := emit(job.Update{Stream: stream, Data: buf[:n]}); err != nil {
					return run, err
				}
				at[stream] += int64(n)
			}
		}
		if at != before {
			continue
		}
		if !wait {
			return run, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return run, ctx.Err()
		}
	}
}

// note says why l is not moving, if it is not.
func (h *Host) note(l *live) string {
	switch {
	case l.cancelUnrecorded():
		return job.CancelUnrecorded
	case l.holdup.fault != "" && l.trouble == "":
		return "the results wait on " + l.Machine + " until they can be stored: " + l.holdup.fault
	case l.holder != nil && l.trouble != "":
		return l.Machine + " cannot deliver the results, and keeps trying: " + l.trouble
	case l.holder != nil || l.sealing:
		return ""
	case l.State != job.Queued:
		return fmt.Sprintf("%s is out of reach; the job goes on there, and is lost after %s of silence", l.Machine, text.Duration(h.LostAfter))
	case h.anyoneFor(l):
		return h.whyQueued(l)
	case l.On == job.LocalMachine:
		return ""
	}
	return h.whyAlone(l)
}

// whyAlone says what a run is waiting for while no machine could take it.
func (h *Host) whyAlone(l *live) string {
	who, limit := l.On, ""
	if who == "" {
		who = "a machine"
	}
	if l.Wait != job.NoWait {
		limit = " up to " + text.Duration(l.Wait)
	}
	if why := h.takeoverInTheWay(l); why != "" {
		return fmt.Sprintf("waiting%s: %s", limit, why)
	}
	return fmt.Sprintf("waiting%s for %s to connect", limit, who)
}

// whyQueued names a reset or a workspace that is in l's way, unless other runs are too.
func (h *Host) whyQueued(l *live) string {
	for name, m := range h.machines { // The usual answer needs no order.
		if h.expectedFor(name, l) && m.takes(l.Workspace) {
			return "queued behind other runs"
		}
	}
	why := ""
	for _, name := range slices.Sorted(maps.Keys(h.machines)) {
		switch m := h.machines[name]; {
		case !h.expectedFor(name, l):
		case m.reset != nil:
			why = fmt.Sprintf("queued behind the reset of %s, which is %s", name, m.reset.stage)
		case why == "":
			why = fmt.Sprintf("queued until %s is reset; the workspace %s has it until `playpen workspaces remove %[2]s`", name, m.wear.Holder.Name)
		}
	}
	return why
}
