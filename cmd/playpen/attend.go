package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
	"playpen/internal/text"
)

// cancelPatience is how long an interrupted run waits to hear that the job is dead.
const cancelPatience = 5 * time.Second

// attend follows a run to its end, lands its outputs, and exits as the job did.
func attend(c *cli.Context, o operator, s submission) error {
	return follow(c.Context, c, o, s).deliver(c, o)
}

// An ending is how a run ended, or why that is not known.
type ending struct {
	run   job.Run
	notes []string
	err   error
	// status is our exit status. Until delivery it is -1, unless we cut the run short.
	status         int
	stdout, stderr client.Excerpt

	results job.Results
	landing client.Landing
}

// follow shows a run's output until it ends. It cancels the run when ctx ends, or no one reads.
func follow(ctx context.Context, c *cli.Context, o operator, s submission) *ending {
	id := s.id
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // `| head` must cancel the job, not orphan it.
	f, closeLogs := newFollower(c, o, id)
	defer closeLogs()
	e := &ending{status: -1, notes: s.notes}
	if c.Bool("json") {
		f.Logs = [...]io.Writer{&e.stdout, &e.stderr}
		if !c.Bool("watch") { // Which minds the pipe all along.
			ctx = console.WhileRead(ctx, os.Stdout)
		}
	}
	e.run, e.err = f.Wait(ctx)
	if ctx.Err() != nil || errors.Is(e.err, syscall.EPIPE) {
		if e.status = job.ExitCancelled; ctx.Err() == nil {
			e.status, f.Logs = 128+int(syscall.SIGPIPE), [...]io.Writer{io.Discard, io.Discard}
		}
		e.run, e.err = cancelAndWait(context.WithoutCancel(ctx), f)
	}
	e.run.ID = id
	return e
}

// deliver lands the outputs and reports. Its error carries the exit status.
func (e *ending) deliver(c *cli.Context, o operator) error {
	ctx, run, err := c.Context, e.run, e.err
	if e.status >= 0 {
		ctx = context.WithoutCancel(ctx)
	}
	var incomplete error
	if errors.As(err, new(*client.LogChangedError)) { // The outputs are good all the same.
		incomplete, err = err, nil
	}
	if err == nil {
		if e.results, err = o.Results(ctx, run); err == nil {
			e.landing, err = o.Land(ctx, run.ID, e.results, c.String("out"))
		}
	}
	if err != nil || len(e.results.Outputs) == 0 {
		forgetLast(c)
	}
	if err == nil && len(e.results.Outputs)+len(e.results.Skipped) == 0 && c.IsSet("collect") && run.Results.Size > 0 {
		console.Say(c, "no output matches --collect")
	}
	incomplete = cmp.Or(incomplete, job.CheckComplete(e.results.Skipped), checkStdoutWhole(c, run))
	switch {
	case e.status >= 0:
	case err != nil, incomplete != nil && run.Outcome.ExitCode == 0:
		e.status = job.ExitPlaypen
	default:
		e.status = run.Outcome.ExitCode
	}
	if c.Bool("json") {
		report := client.NewReport(run, e.results, &e.stdout, &e.stderr)
		report.OutDir, report.Skipped = e.landing.Dir, append(report.Skipped, e.landing.Blocked...)
		report.Notes = e.notes
		if err != nil {
			report.Error = err.Error()
		}
		return console.Exit(e.status, cmp.Or(console.JSON(c, report), err, incomplete))
	}
	sayLanding(c, run.ID, e.results, e.landing)
	if run.Outcome.Truncated && checkStdoutWhole(c, run) == nil {
		console.Say(c, "the middle of a log was cut, past the limit of %s; write long output to a file", text.Size(job.MaxLogSize))
	}
	if run.Outcome.Error != "" {
		console.Say(c, "%s", run.Outcome.Error)
	}
	return console.Exit(e.status, cmp.Or(err, incomplete))
}

// checkStdoutWhole returns an error if a job's stdout was cut on its way into our own file or pipe.
func checkStdoutWhole(c *cli.Context, run job.Run) error {
	if c.Bool("json") || !run.StdoutCut() || !console.KeepsBytes(os.Stdout) {
		return nil
	}
	return fmt.Errorf("stdout is not whole: the middle of the log was cut, past the limit of %s or on a full disk; "+
		"have the job write long output to a file", text.Size(job.MaxLogSize))
}

// forgetLast keeps an earlier run's outputs from being taken for those of a run that landed none.
func forgetLast(c *cli.Context) {
	if !c.IsSet("out") && !c.Bool("dry-run") {
		client.UnlinkLast()
	}
}

func cancelAndWait(ctx context.Context, f *client.Follower) (job.Run, error) {
	ctx, cancel := context.WithTimeout(ctx, cancelPatience)
	defer cancel()
	if err := f.Socket.Cancel(ctx, f.ID); err != nil {
		return job.Run{}, fmt.Errorf("%w, then stop the job with `playpen cancel %s`", err, f.ID)
	}
	run, err := f.Wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		run, _ = f.Find(f.ID)
		err = fmt.Errorf("the machine is told to stop, but has not finished yet; see `playpen show %s`", f.ID)
	}
	return run, err
}

// newFollower returns a Follower onto our own stdout and stderr. Call done at the end.
func newFollower(c *cli.Context, o operator, id string) (_ *client.Follower, done func()) {
	stdout, stderr := console.JobOutput(c.App.Writer), console.JobOutput(c.App.ErrWriter)
	// A note is worth a line only if it holds for a while.
	var pending *time.Timer
	current := ""
	note := func(note string) {
		if note == current {
			return
		}
		if current = note; pending != nil {
			pending.Stop()
		}
		if note != "" {
			pending = time.AfterFunc(2500*time.Millisecond, func() { console.Say(c, "%s", note) })
		}
	}
	return &client.Follower{Client: o.Client, ID: id, Logs: [...]io.Writer{stdout, stderr}, Note: note}, func() {
		note("")
		stdout.Close()
		stderr.Close()
	}
}

func sayLanding(c *cli.Context, id string, results job.Results, landing client.Landing) {
	var lines []string
	for _, output := range results.Outputs {
		if output.EscapedFrom != "" {
			lines = append(lines, fmt.Sprintf("renamed %s to %s, for safety", output.EscapedFrom, output.Path))
		}
	}
	for _, skipped := range results.Skipped {
		lines = append(lines, fmt.Sprintf("skipped %s: %s", skipped.Path, skipped.Reason))
	}
	sayFew(c, lines, "see `playpen show "+id+"`")
	if n := len(results.Outputs) - len(landing.Blocked); n > 0 && landing.Dir != "" {
		console.Say(c, "%s (%s) in %s", text.Count(n, "file"), text.Size(results.Size()), nearPath(landing.Dir))
	}
}

// nearPath shortens a path that is under the working folder.
func nearPath(path string) string {
	if here, err := os.Getwd(); err == nil {
		if near, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(near) {
			return near
		}
	}
	return path
}
