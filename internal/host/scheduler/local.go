package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

// A localRunner is the process that runs the jobs of job.LocalMachine.
type localRunner struct {
	s     *Scheduler
	phase localPhase
}

type localPhase int

const (
	localStopped localPhase = iota
	localStarting
	localConnected
)

func (l *localRunner) joined(machine string) {
	if machine == job.LocalMachine && l.phase == localStarting {
		l.phase = localConnected
	}
}

func (l *localRunner) startIfNeeded() {
	s := l.s
	if l.phase != localStopped || s.RunLocal == nil || s.loop.Stopping() || len(l.runs()) == 0 {
		return
	}
	l.phase = localStarting
	s.loop.Go(func() {
		err := s.RunLocal(s.loop.Context())
		s.loop.Run(func() {
			if !s.loop.Stopping() {
				l.exited(err)
			}
		})
	})
}

func (l *localRunner) exited(err error) {
	l.s.Logf("the local runner stopped: %v", err)
	for _, r := range l.runs() {
		// A run that was on offer to two runners may be what killed both.
		if r.State != job.Queued {
			r.lose(forGood, "the local runner stopped during the run: %v", err)
		} else if l.phase != localConnected || r.cutOffers > 1 {
			_ = r.refuse(quoting(refusal.LocalRunnerFailed, fmt.Sprint(err)))
		}
	}
	l.phase = localStopped
	l.startIfNeeded()
}

func (l *localRunner) runs() []*run {
	runs := slices.Clone(l.s.queue[job.LocalMachine])
	for _, r := range l.s.active {
		if r.On == job.LocalMachine && r.phase != sealing {
			runs = append(runs, r)
		}
	}
	return runs
}

// StopWhenIdle waits until no run has been under way for linger and no workspace is live here.
// Then it takes no more, in one step. It also returns when ctx ends.
func (s *Scheduler) StopWhenIdle(ctx context.Context, linger time.Duration) {
	timer := s.loop.After(linger, s.loop.Notify)
	defer timer.Stop()
	_ = s.loop.Await(ctx, func() bool {
		if len(s.runs) > 0 || s.local.hasSandboxes() || ctx.Err() != nil {
			return false
		}
		if left := linger - time.Since(s.idleSince); left > 0 {
			timer.Reset(left)
			return false
		}
		s.loop.Stop()
		return true
	})
}
