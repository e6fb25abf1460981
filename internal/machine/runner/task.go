//go:build linux

package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
)

var (
	errCancelled = errors.New("cancelled")
	errTimedOut  = errors.New("timed out")
)

// An order is what to execute. Only a verified statement yields one.
type order struct {
	job.Program
	job.Place
	stdin storage.Ref
}

func jobOrder(v signing.Verified[job.Job]) order {
	return order{v.Predicate().Program, v.Predicate().Place, v.Predicate().Stdin}
}

func scriptOrder(v signing.Verified[job.Script], args []string) order {
	o := order{Program: v.Predicate().Program}
	o.Command = slices.Concat(o.Command, args)
	return o
}

// A task is one attempt at one run. It executes once at most.
type task struct {
	*runner
	id, claim string
	ctx       context.Context
	stop      context.CancelCauseFunc
	// keyboard is set for a run begun on this machine, whose output also goes to echo.
	keyboard bool
	echo     [len(job.Streams)]io.Writer

	offer wire.Offer
	order order
	// holds is the ID of the workspace that the task is in.
	holds string
	// spec has the job's wheel set and container, and inUse keeps them from being removed.
	spec  sandbox.Spec
	inUse []io.Closer
	*stage

	// over is closed once every process is dead, the logs are whole, and outcome is set.
	over    chan struct{}
	outcome job.Outcome
	denied  []job.Denial

	outputs  *outputs
	uploaded map[storage.Ref]bool
}

func (r *runner) newTask(id string) *task {
	t := &task{runner: r, id: id, claim: rand.Text(), stage: &stage{wrote: make(chan struct{}, 1)}, over: make(chan struct{})}
	t.spec.Settings = filepath.Join(r.Dir, "settings")
	t.ctx, t.stop = context.WithCancelCause(t.metered(r.jobs))
	return t
}

// execute runs the job and delivers it, over as many connections as that takes.
func (t *task) execute(c *uplink.Control, resume wire.Resume) error {
	if resume.Cancel {
		t.stop(errCancelled)
	}
	go func() {
		defer close(t.over)
		t.outcome = t.run()
		if t.order.Unconfined { // Something that it had started elsewhere may hold the pipes open.
			for _, pipe := range t.pipes {
				_ = pipe.SetReadDeadline(time.Now().Add(5 * time.Second))
			}
		}
		t.reading.Wait()
		t.outcome.Truncated = t.logs[job.Stdout].cut || t.logs[job.Stderr].cut
	}()
	err := t.deliver(c, resume)
	t.stop(errCancelled) // If the host has given the run up, so do we.
	<-t.over
	return err
}

func (t *task) run() (outcome job.Outcome) {
	box := t.cage
	t.cage = nil
	timeout := t.order.Limits.Timeout()
	ctx, cancel := context.WithTimeoutCause(t.ctx, timeout, errTimedOut)
	defer cancel()
	exit, err := box.run(ctx)
	t.denied = box.closeGate()
	t.closing.Go(box.close) // Beside the delivery, which need not wait for it.
	defer func() { outcome.Limits = box.guard.Means }()
	var breach *limit.Breach
	switch cause := context.Cause(ctx); {
	case errors.As(err, &breach):
		return breach.Outcome
	case err == nil:
		return job.Exited(exit.Status, exit.Reason)
	case cause == nil:
		return job.Exited(job.ExitKilled, err.Error())
	case errors.Is(cause, errTimedOut):
		return job.Ended(job.TimedOut, fmt.Sprintf("timed out after %s; give a longer --timeout", text.Duration(timeout)))
	case errors.Is(cause, errCancelled) || t.keyboard:
		return job.Ended(job.Cancelled, "cancelled")
	}
	return job.Ended(job.Lost, "the runner on "+t.Identity.Name+" was stopped during the run; it was not run again")
}

// close destroys all that the task made.
func (t *task) close() {
	t.stop(nil)
	if t.cage != nil {
		t.cage.close()
	}
	for _, lock := range t.inUse {
		lock.Close()
	}
	t.mu.Lock()
	delete(t.tasks, t)
	t.letGo()
	t.mu.Unlock()
	t.closing.Wait()
	t.reading.Wait()
	for _, log := range t.logs {
		if log != nil {
			log.file.Close()
		}
	}
	if t.scratch != nil {
		if err := t.scratch.remove(); err != nil {
			t.Logf("run %s: %v", t.id, err)
		}
	}
}
