package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// cancelTimeout is how long an interrupted caller waits to hear that the job is dead.
const cancelTimeout = 5 * time.Second

// A Result is how a run ended, and what came back from it.
type Result struct {
	Run     job.Run
	Outputs job.Results
	Landing Landing
	// Notes are those of the run's Pack.
	Notes []string
	// Interrupted is why the caller cancelled the run: its context's cause, or EPIPE if nobody reads the logs any more.
	Interrupted error
	// Err says why the run's end is not known, or why its outputs did not land.
	Err error
	// Incomplete says that an output was dropped, or that the logs that were copied are not those of the receipt.
	Incomplete error

	logs [len(job.Streams)]io.Writer
}

// Run submits r, waits for its end and lands its outputs. The error says that nothing ran.
// Submitted, which may be nil, is told the run's ID as soon as there is one.
func (c *Client) Run(ctx context.Context, r Request, submitted func(id string)) (*Result, error) {
	var f *Follower
	d, err := c.Prepare(ctx, r)
	if err == nil {
		f, err = c.Submit(ctx, d, nil)
		d.Close()
	}
	if err != nil {
		r.ForgetLast()
		return nil, err
	}
	defer f.Release()
	if submitted != nil {
		submitted(f.ID)
	}
	f.onOutput = r.OnOutput
	result := f.Attend(ctx)
	result.Notes = d.Notes
	c.Deliver(ctx, result, r.Destination)
	if result.Run.State == job.Refused {
		return result, result.Run.WhyRefused()
	}
	return result, nil
}

// Attend copies the logs until the run has ended. It cancels the run when ctx ends, or when nobody reads them.
func (f *Follower) Attend(ctx context.Context) *Result {
	r := &Result{logs: f.Logs}
	r.Run, r.Err = f.Wait(ctx)
	if ctx.Err() != nil {
		r.Interrupted = context.Cause(ctx)
	} else if errors.Is(r.Err, syscall.EPIPE) {
		r.Interrupted = syscall.EPIPE
		f.Logs = [...]io.Writer{io.Discard, io.Discard}
	}
	if r.Interrupted != nil {
		r.Run, r.Err = f.Cancel(context.WithoutCancel(ctx))
	}
	if errors.As(r.Err, new(*LogChangedError)) {
		r.Incomplete, r.Err = r.Err, nil // The outputs are good all the same.
	}
	r.Run.ID = f.ID
	return r
}

// Cancel stops the run, and waits a little for its end.
func (f *Follower) Cancel(ctx context.Context) (job.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, cancelTimeout)
	defer cancel()
	if err := f.client.Socket.Cancel(ctx, f.ID); err != nil {
		return job.Run{}, fmt.Errorf("%w, then stop the job with `playpen cancel %s`", err, f.ID)
	}
	run, err := f.Wait(ctx)
	if errors.Is(err, errUnrecorded) {
		return f.client.Find(f.ID)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		run, _ = f.client.Find(f.ID)
		err = fmt.Errorf("the machine is told to stop, but has not finished yet; see `playpen show %s`", f.ID)
	}
	return run, err
}

// Deliver lands the outputs of a run that Attend has seen to its end. It lands those of a cancelled run too.
func (c *Client) Deliver(ctx context.Context, r *Result, to Destination) {
	if r.Interrupted != nil {
		ctx = context.WithoutCancel(ctx)
	}
	if r.Err == nil {
		r.Outputs, r.Err = c.Results(ctx, r.Run)
	}
	if r.Err == nil && !to.Nowhere {
		r.Landing, r.Err = c.Land(ctx, r.Run.ID, r.Outputs, to)
	}
	if r.Err != nil || len(r.Outputs.Outputs) == 0 {
		to.ForgetLast()
	}
	r.Incomplete = cmp.Or(r.Incomplete, job.CheckComplete(r.Outputs.Skipped))
}

// Failure says why a job that prints nothing of its own has not succeeded. It is nil if it has.
func (r *Result) Failure() error {
	switch {
	case r.Interrupted != nil || r.Err != nil:
		return cmp.Or(r.Err, r.Interrupted)
	case r.Run.State == job.Refused:
		return r.Run.WhyRefused()
	case r.Run.State != job.Succeeded:
		return errors.New(cmp.Or(r.Run.Outcome.Error, "the machine gave no reason; see `playpen show "+r.Run.ID+"`"))
	}
	return nil
}

// ExitStatus returns the status with which a command that waited for the run exits.
func (r *Result) ExitStatus() int {
	switch {
	case errors.Is(r.Interrupted, syscall.EPIPE):
		return 128 + int(syscall.SIGPIPE)
	case r.Interrupted != nil:
		return job.ExitCancelled
	case r.Err != nil, r.Incomplete != nil && r.Run.Outcome.ExitCode == 0:
		return job.ExitPlaypen
	}
	return r.Run.Outcome.ExitCode
}

// Report returns the result as `run --json` prints it.
func (r *Result) Report() Report {
	report := NewReport(r.Run, r.Outputs, r.logs)
	report.OutDir = r.Landing.Dir
	report.Skipped = append(report.Skipped, r.Landing.Blocked...)
	report.Notes = slices.Concat(r.Notes, report.Notes)
	if r.Err != nil {
		report.Error = r.Err.Error()
	}
	return report
}

// CancelNamed stops the run that a person names, unless it has ended. It refuses "last" while several runs are
// unfinished, because the newest may be another terminal's. If the host cannot store the run's end for now, the run
// that is returned is not in a final state.
func (c *Client) CancelNamed(ctx context.Context, name string) (job.Run, error) {
	run, err := c.Find(name)
	if err == nil && strings.EqualFold(name, "last") {
		err = checkLastIsClear(c)
	}
	over := run.State.Final() && !run.Open()
	if err != nil || over {
		return run, err
	}
	f := c.Follow(run.ID)
	f.returnIfUnrecorded = true
	return f.Cancel(ctx)
}

func checkLastIsClear(c *Client) error {
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	runs, err := l.Runs.Unfinished()
	if err != nil || len(runs) < 2 {
		return err
	}
	const most = 10
	var named []string
	for _, run := range slices.Backward(runs[max(0, len(runs)-most):]) {
		named = append(named, fmt.Sprintf("%s (%s: %s)", run.ID, run.State, text.Clip(text.Command(run.Command), 40)))
	}
	if len(runs) > most {
		named = append(named, "and those that `playpen runs` lists")
	}
	return fmt.Errorf("%d runs are unfinished, so last may not be yours; give the ID of one: %s",
		len(runs), strings.Join(named, ", "))
}
