package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

func cancelCommand() *cli.Command {
	return &cli.Command{
		Name:      "cancel",
		Usage:     "stop a run, and keep its output so far",
		ArgsUsage: "ID",
		Description: "For ID, the first characters of a run's ID will do, or `last` for the newest run. While " +
			"several runs are unfinished, `last` is refused.\n\n" +
			"  playpen cancel last",
		Flags: withJSON(),
		Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			run, err := s.Client.CancelNamed(c.Context, args[0])
			switch {
			case err != nil:
				return err
			case !run.State.Final():
				return s.Report(client.Summarise(run), "run %s: %s", run.ID, refusal.CancelUnrecorded.With(nil))
			case run.State != job.Cancelled:
				return s.Report(client.Summarise(run), "run %s had already ended: %s", run.ID, run.State)
			}
			return s.Report(client.Summarise(run), "run %s is cancelled", run.ID)
		}),
	}
}
