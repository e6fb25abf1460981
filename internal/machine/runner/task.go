//go:build linux

package runner

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"playpen/internal/machine/cache"
	"playpen/internal/machine/delivery"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
)

var errCancelled = errors.New("cancelled")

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
	stdin          *os.File
	logs           *delivery.Logs
	closingBox     sync.WaitGroup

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

// run executes the job's one command, and closes ended.
func (t *task) run(machine string) {
	defer close(t.ended)
	inputs := t.dir.Inputs()
	command := sandbox.Command{
		Args: t.order.Command, Env: t.order.Env, Timeout: t.order.Limits.Timeout(),
		InputSize: inputs.Size() + 4096*int64(len(inputs.Entries())),
		Stdin:     t.stdin, Stdout: t.logs.Pipes[job.Stdout], Stderr: t.logs.Pipes[job.Stderr],
	}
	if t.order.Merge {
		command.Stderr = command.Stdout
	}
	result, err := t.box.Exec(t.ctx, command)
	t.closingBox.Go(t.box.Close) // The delivery need not wait for this.
	t.box = nil
	t.ending = delivery.Ending{Outcome: t.outcome(result.Exit, err, machine), Denied: result.Denied}
	t.ending.Outcome.Limits = result.Limits
	t.ending.Outcome.Truncated = t.logs.Finish(t.order.Unconfined)
}

// outcome turns what Exec returned into the run's state and message.
func (t *task) outcome(exit sandbox.Exit, err error, machine string) job.Outcome {
	breach, passedLimit := errors.AsType[*limit.Breach](err)
	switch {
	case err == nil:
		return job.Exited(exit.Status, exit.Reason)
	case passedLimit:
		return breach.Outcome
	case errors.Is(err, sandbox.ErrTimedOut):
		timeout := text.Duration(t.order.Limits.Timeout())
		return job.Ended(job.TimedOut, fmt.Sprintf("timed out after %s; give a longer --timeout", timeout))
	case t.ctx.Err() == nil:
		return job.Exited(job.ExitKilled, err.Error())
	case errors.Is(context.Cause(t.ctx), errCancelled) || t.keyboard:
		return job.Ended(job.Cancelled, "cancelled")
	}
	return job.Ended(job.Lost, "the runner on "+machine+" was stopped during the run; it was not run again")
}

func (t *task) collect(room int64) *workdir.Outputs {
	t.outputs = t.dir.Collect(t.order.Collect, room)
	return t.outputs
}
