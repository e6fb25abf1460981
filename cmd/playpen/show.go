package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/api"
	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
	"playpen/internal/text"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:        "show",
		Usage:       "show how a run went, and what it produced",
		ArgsUsage:   "ID",
		Description: "The start of an ID will do, or last.\n\n  playpen show last --json",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: withRun(1, func(c *cli.Context, o operator, run job.Run) error {
			var stdout, stderr client.Excerpt
			if c.Bool("json") {
				f := client.Follower{Client: o.Client, ID: run.ID, Logs: [...]io.Writer{&stdout, &stderr}}
				if now, err := f.SoFar(c.Context); err == nil {
					run = now
				} else if !errors.Is(err, api.ErrDown) {
					return err
				}
			}
			results, err := o.Results(c.Context, run)
			if err != nil {
				return err
			}
			report := client.NewReport(run, results, &stdout, &stderr)
			if _, err := os.Stat(client.DefaultDir(run.ID)); err == nil {
				report.OutDir, _ = filepath.Abs(client.DefaultDir(run.ID))
			}
			if c.Bool("json") {
				return console.JSON(c, report)
			}
			return console.Table(c, describe(run, report))
		}),
	}
}

func describe(run job.Run, r client.Report) [][]string {
	rows := [][]string{
		{"id", r.ID}, {"state", string(r.State)}, {"exit code", exitCode(r.Summary)}, {"error", r.Error},
		{"machine", r.Machine}, {"workspace", r.Workspace}, {"script", r.Script}, {"command", text.Command(r.Command)},
		{"unsigned arguments", text.Command(r.UnsignedArgs)}, {"submitted", clock(r.Submitted)},
	}
	if !r.Started.IsZero() && !r.Finished.IsZero() {
		rows = append(rows, []string{"took", r.Finished.Sub(r.Started).Round(time.Millisecond).String()},
			[]string{"logs", text.Size(run.Logs[job.Stdout].Size) + " of stdout, " + text.Size(run.Logs[job.Stderr].Size) + " of stderr"})
	}
	if r.Reset.To != "" {
		rows = append(rows, []string{"last reset", "to " + r.Reset.To + ", " + text.Count(r.Reset.RunsSince, "run") + " before this one"})
	}
	if r.Unconfined {
		rows = append(rows, []string{"sandbox", "none"})
	}
	if late := run.Receipt().Late; late.State != "" {
		rows = append(rows, []string{"arrived late", "the machine came back and reported: " + string(late.State)})
	}
	for _, output := range r.Outputs {
		detail := text.Size(output.Size)
		if output.EscapedFrom != "" {
			detail += ", renamed from " + output.EscapedFrom
		}
		rows = append(rows, []string{"output", output.Path + " (" + detail + ")"})
	}
	for _, skipped := range r.Skipped {
		rows = append(rows, []string{"skipped", skipped.Path + " (" + skipped.Reason + ")"})
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}
