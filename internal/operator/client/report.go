package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// A Summary is a run as lists show it.
type Summary struct {
	ID    string    `json:"id"`
	State job.State `json:"state"`
	// ExitCode is nil until the run has ended.
	ExitCode *int   `json:"exit_code"`
	Machine  string `json:"machine"`
	Error    string `json:"error"`

	Command      []string   `json:"command,omitempty"`
	Title        string     `json:"title,omitempty"`
	Labels       job.Labels `json:"labels,omitempty"`
	Action       job.Action `json:"action,omitempty"`
	Script       string     `json:"script,omitempty"`
	Workspace    string     `json:"workspace,omitempty"`
	Unconfined   bool       `json:"unconfined,omitempty"`
	Reset        job.Reset  `json:"reset,omitzero"`
	UnsignedArgs []string   `json:"unsigned_args,omitempty"`
	Submitted    time.Time  `json:"submitted,omitzero"`
	Started      time.Time  `json:"started,omitzero"`
	Finished     time.Time  `json:"finished,omitzero"`
}

// Summarise returns the Summary of a run.
func Summarise(run job.Run) Summary {
	s := Summary{
		ID: run.ID, State: run.State, Machine: run.Machine, Error: run.Outcome.Error,
		Action: run.Live.Action, Title: run.Title, Labels: run.Labels,
		Command: run.Command, Script: run.Script, Workspace: run.Workspace.Name, Unconfined: run.Unconfined,
		Reset: run.Reset, UnsignedArgs: run.UnsignedArgs,
		Submitted: run.Submitted, Started: run.Started, Finished: run.Finished,
	}
	if run.State.Final() {
		s.ExitCode = &run.Outcome.ExitCode
	}
	return s
}

// CommandLine returns what a run executed, as a line for a shell.
func (s Summary) CommandLine() string {
	if s.Action == job.ActionCell || s.Action == job.ActionShell {
		return string(s.Action)
	}
	return text.Command(slices.Concat(s.Command, s.UnsignedArgs))
}

// Took returns how long a run took from its start to its end, or a dash.
func (s Summary) Took() string {
	d := s.Finished.Sub(s.Started)
	switch {
	case s.Started.IsZero() || s.Finished.IsZero():
		return "-"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return text.Duration(d.Round(time.Second))
	}
}

// A Report is a run with its output, as `run --json` and `show --json` print it.
type Report struct {
	Summary
	Stdout    string        `json:"stdout"`
	Stderr    string        `json:"stderr"`
	Truncated bool          `json:"truncated"`
	OutDir    string        `json:"out_dir"`
	Outputs   []job.Output  `json:"outputs"`
	Skipped   []job.Skipped `json:"skipped"`
	Denied    []job.Denial  `json:"denied"`
	// Connections says whose word each is.
	Connections []job.Connection `json:"connections"`
	// Dropped says that some of Skipped are outputs that did not fit or could not be read.
	Dropped bool `json:"dropped,omitempty"`
	// Notes say what was left out of the input or changed in it. Only the command that submitted the run has them.
	Notes []string `json:"notes,omitempty"`
	// Restarted says that the workspace has lost processes or variables since the command before. Notes say which.
	Restarted bool `json:"restarted,omitempty"`
	// Value is for a cell. It is the repr of its last expression, or null.
	Value json.RawMessage `json:"value,omitempty"`
	// Limits says how each limit was held.
	Limits job.Enforcement `json:"limits,omitzero"`
}

// NewReport returns the Report of a run, with its lists never null. It holds the text of the logs that are Excerpts.
func NewReport(run job.Run, results job.Results, logs [len(job.Streams)]io.Writer) Report {
	excerpt := func(stream job.Stream) *Excerpt {
		e, _ := logs[stream].(*Excerpt)
		return cmp.Or(e, &Excerpt{})
	}
	stdout, stderr := excerpt(job.Stdout), excerpt(job.Stderr)
	report := Report{
		Summary: Summarise(run), Stdout: stdout.String(), Stderr: stderr.String(),
		Truncated: run.Outcome.Truncated || stdout.cut() || stderr.cut(),
		Outputs:   append([]job.Output{}, results.Outputs...), Skipped: append([]job.Skipped{}, results.Skipped...),
		Denied: append([]job.Denial{}, results.Denied...), Limits: run.Outcome.Limits,
		Connections: append([]job.Connection{}, results.Connections...),
	}
	if run.Outcome.Restarted != "" {
		report.Restarted, report.Notes = true, []string{LossNote(run)}
	}
	if run.Live.Action == job.ActionCell {
		report.Value, _ = json.Marshal(results.Value)
	}
	if err := job.CheckComplete(results.Skipped); err != nil {
		report.Dropped = true
		report.Error = cmp.Or(report.Error, err.Error())
	}
	return report
}

// LossNote words what a run's workspace had lost before it.
func LossNote(run job.Run) string {
	return "since the command before, " + run.Outcome.Restarted + "; the files in " + run.Workspace.Name +
		" are still there"
}

// ReportWithoutOutput returns the Report of a run that has not started.
func ReportWithoutOutput(run job.Run) Report {
	return NewReport(run, job.Results{}, [len(job.Streams)]io.Writer{})
}

// Show returns the Report of a run as it stands. While the server is down, an unfinished run's logs are left out.
func (c *Client) Show(ctx context.Context, run job.Run, withLogs bool) (Report, error) {
	f := c.Follow(run.ID)
	if withLogs {
		now, err := f.SoFar(ctx)
		if err == nil {
			run = now
		} else if !errors.Is(err, socket.ErrDown) {
			return Report{}, err
		}
	}
	results, err := c.Results(ctx, run)
	return NewReport(run, results, f.Logs), err
}

// Results returns the list of a run's outputs, which is empty if none were stored.
func (c *Client) Results(ctx context.Context, run job.Run) (job.Results, error) {
	if run.Results.Size == 0 {
		return job.Results{}, nil
	}
	objects, err := c.Bucket.Objects(run.ID)
	if err != nil {
		return job.Results{}, err
	}
	data, err := storage.ReadAll(ctx, objects, run.Results, job.MaxResultsSize)
	if err != nil {
		return job.Results{}, fmt.Errorf("the stored list of outputs: %w", err)
	}
	return job.DecodeResults(data)
}

const excerptSize = 1 << 20

// An Excerpt is a writer that keeps the head and the tail of a log, 1 MiB in all.
type Excerpt struct {
	head, tail []byte
	size       int64
}

// Write never fails.
func (e *Excerpt) Write(p []byte) (int, error) {
	e.size += int64(len(p))
	n := min(len(p), excerptSize/2-len(e.head))
	e.head, e.tail = append(e.head, p[:n]...), append(e.tail, p[n:]...)
	if len(e.tail) > excerptSize {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-excerptSize/2:]...)
	}
	return len(p), nil
}

func (e *Excerpt) cut() bool { return e.size > excerptSize }

// String returns the text with any cut marked, and U+FFFD for what is not UTF-8.
func (e *Excerpt) String() string {
	s := string(e.head) + string(e.tail)
	if e.cut() {
		tail := e.tail[len(e.tail)-(excerptSize/2-job.MaxCutMarkSize):]
		s = string(e.head) + job.CutMark(e.size-int64(len(e.head)+len(tail))) + string(tail)
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}
