// Package terminal is the command line's front end: it shows runs to a person, or to a script as JSON.
package terminal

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

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// A Session is one command of the playpen program.
type Session struct {
	console.Printer
	Client *client.Client
}

// Run submits a run and shows it until it has ended. Its error carries the exit status.
func (s Session) Run(ctx context.Context, r client.Request) error {
	f, d, err := s.submit(ctx, r)
	if err != nil {
		return err
	}
	// The hint comes at the end, because the program before us in a pipeline may be slow to start.
	defer s.hintAtStdin(r, d)
	if r.Detach {
		return s.Report(client.ReportWithoutOutput(job.Run{ID: f.ID, State: job.Queued}), "%s", f.ID)
	}
	attended := ctx
	if s.AsJSON {
		attended = console.WhileRead(ctx, os.Stdout)
	}
	return console.Exit(s.deliver(ctx, s.attend(attended, f, d), r))
}

// submit prepares and submits a run. If that fails, it reports the run as refused.
func (s Session) submit(ctx context.Context, r client.Request) (f *client.Follower, _ *client.Draft, _ error) {
	d, err := s.Client.Prepare(ctx, r)
	if err == nil {
		defer d.Close()
		s.SayNotes(d.Notes)
		f, err = s.Client.Submit(ctx, d, s.Note)
	}
	if err != nil {
		r.ForgetLast()
		return nil, nil, s.Refuse(ctx, err)
	}
	return f, d, nil
}

// SayNotes prints the first few notes about the files that are sent, so that they do not bury the job's output.
func (s Session) SayNotes(notes []string) { s.SayFew(notes, "`--dry-run` shows what is sent") }

// Refuse returns err. If JSON is wanted, it also reports err as a run that was refused.
func (s Session) Refuse(ctx context.Context, err error) error {
	if !s.AsJSON || ctx.Err() != nil {
		return err
	}
	refused := job.Run{State: job.Refused, Outcome: job.Ended(job.Refused, err.Error())}
	return errors.Join(err, s.JSON(client.ReportWithoutOutput(refused)))
}

func (s Session) hintAtStdin(r client.Request, d *client.Draft) {
	if !d.ReadsStdin && r.StdinFile == "" && console.HasUnreadData(os.Stdin) {
		s.Say("the data piped to this command was not given to the job; to pass it on, add --stdin -")
	}
}

func (s Session) attend(ctx context.Context, f *client.Follower, d *client.Draft) *client.Result {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // `| head` must cancel the job, and not orphan it.
	defer s.showLogs(f)()
	result := f.Attend(ctx)
	result.Notes = d.Notes
	return result
}

// showLogs has f copy the logs to our own stdout and stderr, unless JSON is wanted. Call done at the end.
func (s Session) showLogs(f *client.Follower) (done func()) {
	f.OnHoldUp(s.Note)
	stdout, stderr := console.JobOutput(s.Stdout), console.JobOutput(s.Stderr)
	if !s.AsJSON {
		f.Logs = [...]io.Writer{stdout, stderr}
	}
	return func() {
		stdout.Close()
		stderr.Close()
	}
}

// deliver saves the outputs, and says how the run ended.
func (s Session) deliver(ctx context.Context, result *client.Result, r client.Request) (status int, _ error) {
	s.Client.Deliver(ctx, result, r.Destination)
	run := result.Run
	found := len(result.Outputs.Outputs) + len(result.Outputs.Skipped)
	if result.Err == nil && found == 0 && len(r.Collect) > 0 && run.Results.Size > 0 {
		s.Say("no output matches --collect")
	}
	stdoutCut := s.checkStdoutWhole(run)
	result.Incomplete = cmp.Or(result.Incomplete, stdoutCut)
	if s.AsJSON {
		return result.ExitStatus(), cmp.Or(s.JSON(result.Report()), result.Err, result.Incomplete)
	}
	s.printValue(result)
	s.sayLosses(run)
	s.sayLanding(run.ID, result.Outputs, result.Landing)
	if run.Outcome.Truncated && stdoutCut == nil {
		s.Say("the middle of a log was cut, past the limit of %s; write long output to a file", text.Size(job.MaxLogSize))
	}
	if run.Outcome.Error != "" {
		s.Note(run.Outcome.Error)
	}
	return result.ExitStatus(), cmp.Or(result.Err, result.Incomplete)
}

// printValue prints the value of a cell's last expression, if it has one.
func (s Session) printValue(result *client.Result) {
	if value := result.Outputs.Value; value != nil && result.Run.Live.Action == job.ActionCell {
		stdout := console.JobOutput(s.Stdout)
		defer stdout.Close()
		fmt.Fprintln(stdout, *value)
	}
}

// checkStdoutWhole returns an error if a job's stdout was cut on its way into our own file or pipe.
func (s Session) checkStdoutWhole(run job.Run) error {
	if s.AsJSON || !run.StdoutCut() || !console.KeepsBytes(os.Stdout) {
		return nil
	}
	return fmt.Errorf("stdout is incomplete: the middle of the log was cut, past the limit of %s or on a full disk; "+
		"have the job write long output to a file", text.Size(job.MaxLogSize))
}

// sayRenamed names the outputs that did not come back as they were.
func (s Session) sayRenamed(id string, results job.Results) {
	var lines []string
	for _, output := range results.Outputs {
		if output.EscapedFrom != "" {
			lines = append(lines, fmt.Sprintf("renamed %s to %s, for safety", output.EscapedFrom, output.Path))
		}
	}
	for _, skipped := range results.Skipped {
		lines = append(lines, fmt.Sprintf("skipped %s: %s", skipped.Path, skipped.Reason))
	}
	s.SayFew(lines, "see `playpen show "+id+"`")
}

func (s Session) sayLanding(id string, results job.Results, landing client.Landing) {
	s.sayRenamed(id, results)
	landed := len(results.Outputs) - len(landing.Blocked)
	if landed > 0 && landing.Dir != "" {
		s.Say("%s (%s) in %s", text.Count(landed, "file"), text.Size(results.Size()), nearPath(landing.Dir))
	}
}

// nearPath shortens a path that is under the working folder.
func nearPath(path string) string {
	here, _ := os.Getwd()
	if near, err := filepath.Rel(here, path); err == nil && filepath.IsLocal(near) {
		return near
	}
	return path
}
