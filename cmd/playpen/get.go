package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func getCommand() *cli.Command {
	return &cli.Command{
		Name:        "get",
		Usage:       "copy a run's outputs from the bucket",
		ArgsUsage:   "ID [DIR]",
		Description: "DIR is playpen-out/ID unless given. No file of yours is replaced.\n\n  playpen get last results",
		Flags:       withJSON(),
		Before:      console.ShowTransfers,
		Action: withRun(2, func(c *cli.Context, s terminal.Session, run job.Run) error {
			return s.Get(c.Context, run, client.Destination{Out: c.Args().Get(1)})
		}),
	}
}
