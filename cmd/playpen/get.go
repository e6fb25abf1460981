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
		Name:      "get",
		Usage:     "save a run's outputs in a folder",
		ArgsUsage: "ID [DIR]",
		Description: "DIR is playpen-out/ID unless you give another. None of your own files is replaced. For ID, " +
			"the first characters of a run's ID will do, or `last` for the newest run.\n\n" +
			"  playpen get last results",
		Flags:  withJSON(),
		Before: console.ShowTransfers,
		Action: withRun(2, func(c *cli.Context, s terminal.Session, run job.Run) error {
			return s.Get(c.Context, run, client.Destination{Out: c.Args().Get(1)})
		}),
	}
}
