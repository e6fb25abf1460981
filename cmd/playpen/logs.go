package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "print what a run wrote to stdout and stderr",
		ArgsUsage: "ID",
		Description: "For ID, the first characters of a run's ID will do, or `last` for the newest run.\n\n" +
			"  playpen logs -f last",
		Flags: withJSON(
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing until the run ends"},
		),
		Before: console.ShowTransfers,
		Action: withRun(1, func(c *cli.Context, s terminal.Session, run job.Run) error {
			return s.Logs(c.Context, run, c.Bool("follow"))
		}),
	}
}
