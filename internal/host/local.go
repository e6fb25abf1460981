package host

import (
	"context"
	"slices"
	"time"

	"playpen/internal/protocol/job"
)

// localState is about the present process of the local runner.
type localState struct{ running, connected bool }

// startLocal starts the local runner if a run needs it.
func (h *Host) startLocal() {
	if h.local.running || h.RunLocal == nil || h.ctx.Err() != nil || len(h.queue[job.LocalMachine]) == 0 && len(h.localRuns()) == 0 {
		return
	}
	h.local = localState{running: true}
	h.work.Go(func() {
		err := h.RunLocal(h.ctx)
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.ctx.Err() != nil {
			return
		}
		h.Logf("the local runner stopped: %v", err)
		for _, l := range h.localRuns() {
			// One that was on offer to two runners may be what killed both.
			if l.State != job.Queued {
				h.lose(l, true, "the local runner stopped during the run: %v", err)
			} else if !h.local.connected || l.dropped > 1 {
				_ = h.refuse(l, "%v", err)
			}
		}
		h.local.running = false
		h.startLocal()
	})
}

func (h *Host) localRuns() []*live {
	runs := slices.Clone(h.queue[job.LocalMachine])
	for _, l := range h.active {
		if l.On == job.LocalMachine && !l.sealing {
			runs = append(runs, l)
		}
	}
	return runs
}

// StopWhenIdle waits until no run has been under way for linger, and then takes no
// more, in one step. It also returns when ctx ends.
func (h *Host) StopWhenIdle(ctx context.Context, linger time.Duration) {
	for ctx.Err() == nil {
		var timeout <-chan time.Time
		h.mu.Lock()
		if len(h.runs) == 0 {
			left := linger - time.Since(h.idleSince)
			if left <= 0 {
				h.stop()
				h.mu.Unlock()
				return
			}
			timeout = time.After(left)
		}
		emptied := h.emptied.next()
		h.mu.Unlock()
		select {
		case <-timeout:
		case <-emptied:
		case <-ctx.Done():
		}
	}
}
