package main

import (
	"io"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
)

func cancelCommand() *cli.Command {
	return &cli.Command{
		Name:        "cancel",
		Usage:       "stop a run; its output so far is kept",
		ArgsUsage:   "ID",
		Description: "  playpen cancel last",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: withRun(1, func(c *cli.Context, o operator, run job.Run) (err error) {
			if !run.State.Final() || run.Open() {
				run, err = cancelAndWait(c.Context, &client.Follower{Client: o.Client, ID: run.ID, Logs: [...]io.Writer{io.Discard, io.Discard}})
			}
			switch {
			case err != nil:
				return err
			case run.State != job.Cancelled:
				return console.Report(c, client.Summarise(run), "run %s had already ended: %s", run.ID, run.State)
			}
			return console.Report(c, client.Summarise(run), "run %s is cancelled", run.ID)
		}),
	}
}
