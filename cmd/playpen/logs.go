package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func logsCommand() *cli.Command {
	return &cli.Command{
		Name:        "logs",
		Usage:       "print a run's stdout and stderr on ours",
		ArgsUsage:   "ID",
		Description: "  playpen logs -f last",
		Flags: withJSON(
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing until the run ends"},
		),
		Before: console.ShowTransfers,
		Action: withRun(1, func(c *cli.Context, s terminal.Session, run job.Run) error {
			return s.Logs(c.Context, run, c.Bool("follow"))
		}),
	}
}
