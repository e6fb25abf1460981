//go:build linux

package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"playpen/internal/machine/cache"
	"playpen/internal/machine/delivery"
	"playpen/internal/machine/egress"
	"playpen/internal/machine/live"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
)

var errCancelled = errors.New("cancelled")

// An order is what to execute. Only a verified statement yields one.
type order struct{ job.Job }

func jobOrder(v signing.Verified[job.Job]) order { return order{v.Predicate()} }

func scriptOrder(v signing.Verified[job.Script], args []string) order {
	o := order{job.Job{Program: v.Predicate().Program}}
	o.Command = slices.Concat(o.Command, args)
	return o
}

// A task is the state of one attempt at one run. It executes once at most.
type task struct {
	id, claim string
	ctx       context.Context
	stop      context.CancelCauseFunc
	// keyboard is set for a run begun on this machine, whose output also goes to echoes.
	keyboard bool
	echoes   delivery.Echoes

	offer wire.Offer
	order order

	// These are made by runner.prepare, and released by runner.close.
	packages       *cache.Packages
	dir            *workdir.Dir
	leaveWorkspace func()
	box            *sandbox.Sandbox
	// session takes the place of box for a job that has an action, and stream is that of a shell or a forwarded port.
	session    *live.Session
	stream     atomic.Pointer[wire.Stream]
	stdin      *os.File
	logs       *delivery.Logs
	closingBox sync.WaitGroup

	// ended is closed once every process is dead, the logs are whole, and ending is set.
	ended   chan struct{}
	ending  delivery.Ending
	outputs *workdir.Outputs
}

func newTask(ctx context.Context, id string) *task {
	t := &task{id: id, claim: rand.Text(), ended: make(chan struct{})}
	t.ctx, t.stop = context.WithCancelCause(ctx)
	return t
}

func (t *task) cancel() { t.stop(errCancelled) }

// run executes the job, and closes ended. The host takes up to room bytes of its outputs.
func (t *task) run(machine string, room int64, host egress.Host) {
	defer close(t.ended)
	var result live.Result
	var err error
	if t.session == nil {
		result, err = t.runAlone(host)
	} else {
		j := live.Job{Job: t.order.Job, Dir: t.dir, Room: room, StdinFile: t.stdin, Logs: t.logs, Stream: t.stream.Load()}
		j.Host = host
		result, err = t.session.Run(t.ctx, j)
		if errors.Is(err, errCancelled) && t.session.IsStopped() { // The host cancels the runs of a workspace that it stops.
			err = live.ErrStopped
		}
		t.session.Release()
	}
	outcome := t.outcome(result.Exit, err, machine)
	outcome.Limits, outcome.Truncated, outcome.Restarted = result.Limits, result.Truncated, result.Restarted
	t.ending = delivery.Ending{Outcome: outcome, Value: result.Value}
	t.ending.Denied, t.ending.Connections, t.outputs = result.Network.Denied, result.Network.Connections, result.Outputs
}

// runAlone executes the one command of a job that has a sandbox of its own.
func (t *task) runAlone(host egress.Host) (live.Result, error) {
	inputs := t.dir.Inputs()
	command := sandbox.Command{
		Invocation: sandbox.Invocation{Args: t.order.Command, Env: t.order.Env},
		Timeout:    t.order.Limits.Timeout(), InputSize: inputs.Size() + 4096*int64(len(inputs.Entries())),
		WorkSize: t.dir.Space(), Stdin: t.stdin, Stdout: t.logs.Pipes[job.Stdout], Stderr: t.logs.Pipes[job.Stderr],
	}
	if t.order.Merge {
		command.Stderr = command.Stdout
	}
	network := t.box.WatchNetwork(command.Stderr, host)
	ran, err := t.box.Exec(t.ctx, command)
	result := live.Result{Exit: ran.Exit, Network: network(), Limits: t.box.Limits()}
	t.closingBox.Go(t.box.Close) // The delivery need not wait for this.
	t.box = nil
	result.Truncated = t.logs.Finish(func(closed <-chan struct{}) {
		select {
		case <-closed:
		case <-time.After(5 * time.Second): // Something that an unconfined job has started elsewhere may hold a pipe.
		}
	})
	return result, err
}

// outcome turns what Exec returned into the run's state and message.
func (t *task) outcome(exit sandbox.Exit, err error, machine string) job.Outcome {
	breach, passedLimit := errors.AsType[*limit.Breach](err)
	withLoss := func(reason string) string {
		if lost, isLost := errors.AsType[live.Lost](err); isLost {
			return reason + "; " + lost.Error()
		}
		return reason
	}
	switch {
	case err == nil:
		return job.Exited(exit.Status, exit.Reason)
	case passedLimit && t.order.Live.InSandbox():
		return job.Outcome{
			State: breach.Outcome.State, ExitCode: breach.Outcome.ExitCode,
			Error: breach.Error() + " (all of the workspace's processes count, and `playpen start` sets its limits)",
		}
	case passedLimit:
		return breach.Outcome
	case errors.Is(err, sandbox.ErrTimedOut):
		timeout := text.Duration(t.order.Limits.Timeout())
		return job.Ended(job.TimedOut, withLoss("timed out after "+timeout)+"; give a longer --timeout")
	case errors.Is(err, live.ErrStopped):
		return job.Ended(job.Cancelled, "cancelled, as "+err.Error())
	case t.ctx.Err() == nil:
		return job.Exited(job.ExitKilled, err.Error())
	case errors.Is(context.Cause(t.ctx), errCancelled) || t.keyboard:
		return job.Ended(job.Cancelled, withLoss("cancelled"))
	}
	return job.Ended(job.Lost, "the runner on "+machine+" was stopped during the run; it was not run again")
}

func (t *task) collect(room int64) *workdir.Outputs {
	if t.outputs == nil {
		t.outputs = t.dir.Collect(t.order.Collect, room)
	}
	return t.outputs
}
