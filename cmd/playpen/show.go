package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:        "show",
		Usage:       "show how a run went, and what it produced",
		ArgsUsage:   "ID",
		Description: "The start of an ID will do, or last.\n\n  playpen show last --json",
		Flags:       withJSON(toggle("code", "print the script, cell or command that ran")),
		Action: withRun(1, func(c *cli.Context, s terminal.Session, run job.Run) error {
			if c.Bool("code") {
				return s.ShowCode(c.Context, run)
			}
			return s.Show(c.Context, run)
		}),
	}
}
