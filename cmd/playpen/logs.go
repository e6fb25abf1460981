package main

import (
	"cmp"
	"io"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name:        "logs",
		Usage:       "print a run's stdout and stderr on ours",
		ArgsUsage:   "ID",
		Description: "  playpen logs -f last",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing until the run ends"}, console.JSONFlag()},
		Before:      console.ShowTransfers,
		Action: withRun(1, func(c *cli.Context, o operator, run job.Run) error {
			f, done := newFollower(c, o, run.ID)
			defer done()
			var stdout, stderr client.Excerpt
			if c.Bool("json") {
				f.Logs = [...]io.Writer{&stdout, &stderr}
			}
			run, err := f.SoFar(c.Context)
			if err == nil && c.Bool("follow") {
				run, err = f.Wait(c.Context)
			}
			if err != nil || !c.Bool("json") {
				return cmp.Or(err, checkStdoutWhole(c, run))
			}
			results, err := o.Results(c.Context, run)
			if err != nil {
				return err
			}
			return console.JSON(c, client.NewReport(run, results, &stdout, &stderr))
		}),
	}
}
