//go:build linux

package runner

import (
	"context"
	"fmt"
	"io"

	"playpen/internal/machine/delivery"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage/share"
)

// A Result is how a run from the keyboard went.
type Result struct {
	ID      string
	Outcome job.Outcome
	// Outputs is how many files went to the bucket.
	Outputs int
	Skipped []job.Skipped
	Denied  []job.Denial
}

// RunScript fetches, verifies and runs a published script, and pushes its results.
// It has its own connection, so it works beside Serve. Ending ctx cancels the run.
func RunScript(ctx context.Context, o Options, name share.Name, args []string, out, errs io.Writer) (Result, error) {
	if err := job.CheckWords(args); err != nil {
		return Result{}, err
	}
	o.Jobs = 0 // With no slots, this connection does not replace that of Serve.
	r, stop, err := start(ctx, o)
	if err != nil {
		return Result{}, err
	}
	defer stop()
	defer r.cache.Trim()
	c, err := r.session.Connect(r.links)
	if err != nil {
		return Result{}, err
	}
	verified, src, err := c.Script(name)
	if err != nil {
		return Result{}, err
	}
	t := newTask(ctx, "")
	defer r.close(t)
	t.keyboard, t.order = true, scriptOrder(verified, args)
	t.echoes = delivery.Echoes{echo{out, t.cancel}, echo{errs, t.cancel}}
	if err := r.prepare(t, c.Link, src); err != nil {
		return Result{}, err
	}

	name.Pin = verified.Pin()
	own := wire.Own{Claim: t.claim, Script: name.String(), Args: args}
	var resume wire.Resume
	if err := c.Call(r.links, wire.New(wire.OpOwn, "", own), &resume); err != nil {
		return Result{}, err
	}
	t.id = resume.Run
	r.tasks.add(t)
	go r.session.KeepConnected(r.links, r.Logf)
	if err := r.execute(t, c, resume); err != nil {
		return Result{}, fmt.Errorf("the results of run %s did not reach the host: %w", t.id, err)
	}
	result := Result{ID: t.id, Outcome: t.ending.Outcome}
	if t.outputs != nil {
		result.Outputs, result.Denied = len(t.outputs.Files), t.ending.Denied
		for _, f := range t.outputs.Skipped() {
			result.Skipped = append(result.Skipped, job.Skipped{Path: string(f.Name), Reason: f.Reason})
		}
	}
	return result, nil
}

// An echo never fails, so that the log is whole. A closed pipe cancels the job.
type echo struct {
	to     io.Writer
	cancel func()
}

func (e echo) Write(p []byte) (int, error) {
	if _, err := e.to.Write(p); err != nil {
		e.cancel()
	}
	return len(p), nil
}
