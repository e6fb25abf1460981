//go:build linux

package runner

import (
	"context"
	"io"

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
func RunScript(ctx context.Context, o Options, name share.Name, args []string, stdout, stderr io.Writer) (Result, error) {
	if err := job.CheckWords(args); err != nil {
		return Result{}, err
	}
	r, stop, err := start(ctx, o, 0)
	if err != nil {
		return Result{}, err
	}
	defer stop()
	defer (&trimmer{runner: r}).trim()
	c, err := r.connect()
	if err != nil {
		return Result{}, err
	}
	verified, src, err := c.Script(name)
	if err != nil {
		return Result{}, err
	}
	t := r.newTask("")
	defer t.close()
	t.keyboard, t.echo = true, [...]io.Writer{stdout, stderr}
	if err := t.prepare(scriptOrder(verified, args), c.Link, src); err != nil {
		return Result{}, err
	}

	name.Pin = verified.Pin()
	var resume wire.Resume
	if err := c.Call(r.links, wire.New(wire.OpOwn, "", wire.Own{Claim: t.claim, Script: name.String(), Args: args}), &resume); err != nil {
		return Result{}, err
	}
	r.mu.Lock()
	t.id, r.tasks[t] = resume.Run, true
	r.mu.Unlock()
	go r.stayConnected(c)
	if err := t.execute(c, resume); err != nil || t.outputs == nil {
		return Result{ID: t.id, Outcome: t.outcome}, err
	}
	result := Result{ID: t.id, Outcome: t.outcome, Outputs: len(t.outputs.files), Denied: t.denied}
	for _, f := range t.outputs.skipped {
		result.Skipped = append(result.Skipped, job.Skipped{Path: string(f.Name), Reason: f.Reason})
	}
	return result, nil
}
