package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "show a run's state and its outputs",
		ArgsUsage: "ID",
		Description: "For ID, the first characters of a run's ID will do, or `last` for the newest run. A finished " +
			"run can be read while playpen-serve is not running.\n\n" +
			"  playpen show last --json",
		Flags: withJSON(toggle("code", "print the script, cell or command that ran")),
		Action: withRun(1, func(c *cli.Context, s terminal.Session, run job.Run) error {
			if c.Bool("code") {
				return s.ShowCode(c.Context, run)
			}
			return s.Show(c.Context, run)
		}),
	}
}
