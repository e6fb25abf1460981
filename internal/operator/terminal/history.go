package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// Logs prints a run's logs. With wait, it goes on until the run has ended.
func (s Session) Logs(ctx context.Context, run job.Run, wait bool) error {
	f := s.Client.Follow(run.ID)
	defer s.showLogs(f)()
	run, err := f.SoFar(ctx)
	if err == nil && wait {
		run, err = f.Wait(ctx)
	}
	if err != nil || !s.AsJSON {
		return cmp.Or(err, s.checkStdoutWhole(run))
	}
	results, err := s.Client.Results(ctx, run)
	if err != nil {
		return err
	}
	return s.JSON(client.NewReport(run, results, f.Logs))
}

// Get copies the outputs of a run that has ended into a folder.
func (s Session) Get(ctx context.Context, run job.Run, to client.Destination) error {
	if err := client.CheckEnded(run); err != nil {
		return err
	}
	results, err := s.Client.Results(ctx, run)
	if err != nil {
		return err
	}
	landing, err := s.Client.Land(ctx, run.ID, results, to)
	switch {
	case s.AsJSON:
		err = errors.Join(err, s.JSON(struct {
			ID      string        `json:"id"`
			OutDir  string        `json:"out_dir"`
			Outputs []job.Output  `json:"outputs"`
			Skipped []job.Skipped `json:"skipped"`
		}{run.ID, landing.Dir, neverNull(results.Outputs), neverNull(slices.Concat(results.Skipped, landing.Blocked))}))
	case len(results.Outputs) == 0:
		s.Say("run %s has no outputs", run.ID)
	case err == nil || len(landing.Blocked) > 0:
		s.sayLanding(run.ID, results, landing)
	}
	return err
}

func neverNull[T any](list []T) []T { return append([]T{}, list...) }

// Show prints how a run went, and what it produced.
func (s Session) Show(ctx context.Context, run job.Run) error {
	report, err := s.Client.Show(ctx, run, s.AsJSON)
	if err != nil {
		return err
	}
	landed := client.Destination{}.DefaultDir(run.ID)
	if _, err := os.Stat(landed); err == nil {
		report.OutDir, _ = filepath.Abs(landed)
	}
	if s.AsJSON {
		return s.JSON(report)
	}
	return s.Table(describe(run, report))
}

// ShowCode prints what a run executed.
func (s Session) ShowCode(ctx context.Context, run job.Run) error {
	code, err := s.Client.CodeOf(ctx, run)
	if err != nil {
		return err
	}
	if s.AsJSON {
		var whole client.Excerpt
		if err := code.CopyTo(ctx, &whole); err != nil {
			return err
		}
		return s.JSON(map[string]string{"id": run.ID, "name": code.Name, "code": whole.String()})
	}
	out := console.JobOutput(s.Stdout)
	return errors.Join(code.CopyTo(ctx, out), out.Close())
}

// RunColumns names the cells of RunRow.
const RunColumns = "ID\tSTATE\tEXIT\tMACHINE\tSUBMITTED\tTOOK\tWORKSPACE\tCOMMAND\tCODE"

// RunRow returns a run as `playpen runs` lists it.
func RunRow(s client.Summary) []string {
	return []string{
		s.ID, string(s.State), exitCode(s), cmp.Or(s.Machine, "-"), recentClock(s.Submitted), s.Took(),
		cmp.Or(s.Workspace, "-"), text.Clip(s.CommandLine(), 50), s.Title,
	}
}

// WorkspaceColumns names the cells of WorkspaceRow.
const WorkspaceColumns = "NAME\tMACHINE\tRUNS\tLAST USED\tSTATE\tRUNNING"

// WorkspaceRow returns a workspace as `playpen workspaces` lists it.
func WorkspaceRow(w fleet.Workspace) []string {
	state := cmp.Or(w.Destroyed, w.State)
	if w.Live {
		state = "live since " + Clock(w.LiveSince)
	}
	var running []string
	for _, run := range w.Running {
		running = append(running, run.ID+" "+text.Clip(run.CommandLine(), 40))
	}
	return []string{w.Name, w.Machine, strconv.Itoa(w.Runs), Clock(w.LastUsed), state,
		cmp.Or(strings.Join(running, ", "), "-")}
}

// Clock returns a time as tables show it.
func Clock(t time.Time) string { return t.Local().Format(time.DateTime) }

// A table is a list of rows of cells.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func describe(run job.Run, r client.Report) table {
	rows := table{
		{"id", r.ID}, {"state", string(r.State)}, {"exit code", exitCode(r.Summary)}, {"error", r.Error},
		{"machine", r.Machine}, {"workspace", r.Workspace}, {"script", r.Script}, {"command", text.Command(r.Command)},
		{"unsigned arguments", text.Command(r.UnsignedArgs)}, {"submitted", Clock(r.Submitted)},
		{"labels", strings.Join(r.Labels.Written(), ", ")},
	}
	if !r.Started.IsZero() && !r.Finished.IsZero() {
		rows.add("took", r.Finished.Sub(r.Started).Round(time.Millisecond).String())
		stdout, stderr := run.Logs[job.Stdout], run.Logs[job.Stderr]
		rows.add("logs", text.Size(stdout.Size)+" of stdout, "+text.Size(stderr.Size)+" of stderr")
	}
	if r.Reset.To != "" {
		to := r.Reset.To
		if r.Reset.How != "" {
			to += " (" + string(r.Reset.How) + ")"
		}
		rows.add("last reset", "to "+to+", "+text.Count(r.Reset.RunsSince, "run")+" before this one")
	}
	if r.Unconfined {
		rows.add("sandbox", "none")
	}
	if late := run.Receipt().Late; late.State != "" {
		rows.add("arrived late", "the machine came back and reported: "+string(late.State))
	}
	rows.add("limits", r.Limits.String())
	for _, c := range r.Connections {
		const format = "%s: %s, %s sent, %s received, as the %s saw it"
		count := text.Count(int(c.Count), "connection")
		rows.add("connected", fmt.Sprintf(format, c.Target, count, text.Size(c.Sent), text.Size(c.Received), c.SeenBy))
	}
	for _, denial := range r.Denied {
		rows.add("denied", denial.Message)
	}
	for _, output := range r.Outputs {
		detail := text.Size(output.Size)
		if output.EscapedFrom != "" {
			detail += ", renamed from " + output.EscapedFrom
		}
		rows.add("output", output.Path+" ("+detail+")")
	}
	for _, skipped := range r.Skipped {
		rows.add("skipped", skipped.Path+" ("+skipped.Reason+")")
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}

func exitCode(s client.Summary) string {
	if s.ExitCode == nil {
		return "-"
	}
	return strconv.Itoa(*s.ExitCode)
}

// recentClock returns the time of day if t is today, and otherwise the date.
func recentClock(t time.Time) string {
	if day := t.Local().Format(time.DateOnly); day != time.Now().Format(time.DateOnly) {
		return day
	}
	return t.Local().Format(time.TimeOnly)
}
