package main

import (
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
func attend(c *cli.Context, o operator, id string) error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // `| head` must cancel the job, not orphan it.
	f, closeLogs := newFollower(c, o, id)
	var stdout, stderr client.Excerpt
	ctx, status := c.Context, -1
	if c.Bool("json") {
		f.Logs, ctx = [...]io.Writer{&stdout, &stderr}, console.WhileRead(ctx, os.Stdout)
	}
	run, err := f.Wait(ctx)
	if ctx.Err() != nil || errors.Is(err, syscall.EPIPE) {
		if status = job.ExitCancelled; ctx.Err() == nil {
			status, f.Logs = 128+int(syscall.SIGPIPE), [...]io.Writer{io.Discard, io.Discard}
		}
		ctx = context.WithoutCancel(ctx)
		run, err = cancelAndWait(ctx, f)
	}
	closeLogs()

	var results job.Results
	var landing client.Landing
	if err == nil {
		if results, err = o.Results(ctx, run); err == nil {
			landing, err = o.Land(ctx, id, results, c.String("out"))
		}
	}
	if err == nil && len(results.Outputs) == 0 {
		if !c.IsSet("out") {
			client.UnlinkLast()
		}
		if c.IsSet("collect") && run.Results.Size > 0 {
			console.Say(c, "no output matches --collect")
		}
	}
	switch {
	case status >= 0:
	case err != nil:
		status = job.ExitPlaypen
	default:
		status = run.Outcome.ExitCode
	}
	if c.Bool("json") {
		run.ID = id
		report := client.NewReport(run, results, &stdout, &stderr)
		report.OutDir, report.Skipped = landing.Dir, append(report.Skipped, landing.Blocked...)
		if err != nil {
			report.Error = err.Error()
		}
		return console.Exit(status, errors.Join(err, console.JSON(c, report)))
	}
	sayLanding(c, id, results, landing)
	if run.Outcome.Truncated {
		console.Say(c, "the middle of a log was cut, past the limit of %s; write long output to a file", text.Size(job.MaxLogSize))
	}
	if run.Outcome.Error != "" {
		console.Say(c, "%s", run.Outcome.Error)
	}
	return console.Exit(status, err)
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
		dir := landing.Dir
		if here, err := os.Getwd(); err == nil {
			if near, err := filepath.Rel(here, dir); err == nil && filepath.IsLocal(near) {
				dir = near
			}
		}
		console.Say(c, "%s (%s) in %s", text.Count(n, "file"), text.Size(results.Size()), dir)
	}
}
