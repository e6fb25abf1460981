// Package loop is the goroutine that commits the host's decisions to the ledger, one at a time.
//
// Runs, workspaces and machines share it because they change in the same transactions. The start of an unconfined
// job, for one, must mark its machine as taken over before anything else is decided.
package loop

import (
	"context"
	"errors"
	"sync"
	"time"
)

// ErrStopping says that the host takes no more work. The caller may try again with the next host.
var ErrStopping = errors.New("playpen-serve is stopping")

// A Loop runs functions in order. A function that runs on it must not call Run, Do, Await or Close.
type Loop struct {
	ctx        context.Context
	stop       context.CancelFunc
	tasks      chan func()
	closed     chan struct{}
	closeOnce  sync.Once
	background sync.WaitGroup
	changed    Signal
}

// New starts a Loop.
func New() *Loop {
	l := &Loop{tasks: make(chan func()), closed: make(chan struct{})}
	l.ctx, l.stop = context.WithCancel(context.Background())
	go func() {
		for task := range l.tasks {
			if task == nil {
				close(l.closed)
				return
			}
			task()
		}
	}()
	return l
}

// Do runs f on the loop and returns its error. After Close it returns ErrStopping instead.
func (l *Loop) Do(f func() error) error {
	result := make(chan error, 1)
	select {
	case l.tasks <- func() { result <- f() }:
		return <-result
	case <-l.closed:
		return ErrStopping
	}
}

// Run runs f on the loop and waits for it. After Close it does nothing.
func (l *Loop) Run(f func()) {
	_ = l.Do(func() error {
		f()
		return nil
	})
}

// After runs f on the loop after d, unless the host is stopping by then.
func (l *Loop) After(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		l.Run(func() {
			if !l.Stopping() {
				f()
			}
		})
	})
}

// Await runs done on the loop, now and after each Notify, until it returns true.
func (l *Loop) Await(ctx context.Context, done func() bool) error {
	for {
		var ok bool
		var changed <-chan struct{}
		err := l.Do(func() error {
			ok = done()
			changed = l.changed.Next()
			return nil
		})
		if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Notify wakes the callers of Await. Call it on the loop.
func (l *Loop) Notify() { l.changed.Fire() }

// Go runs slow work beside the loop. Close waits for it. Call it on the loop.
func (l *Loop) Go(f func()) { l.background.Go(f) }

// Context ends when the host begins to stop.
func (l *Loop) Context() context.Context { return l.ctx }

// Stop ends the Context. Call it on the loop, so that Stopping never changes in the middle of a decision.
func (l *Loop) Stop() { l.stop() }

// Stopping reports whether Stop or Close has been called.
func (l *Loop) Stopping() bool { return l.ctx.Err() != nil }

// Close stops the host, waits for the work that Go started, and ends the loop.
func (l *Loop) Close() {
	l.closeOnce.Do(func() {
		l.Run(l.Stop)
		l.background.Wait()
		l.tasks <- nil
	})
}

// A Signal wakes all who wait for it. The lock or goroutine that owns the state it is about must guard it too.
type Signal struct{ c chan struct{} }

// Next returns a channel that the next Fire closes.
func (s *Signal) Next() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

// Fire wakes all who wait.
func (s *Signal) Fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
