package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func startCommand() *cli.Command {
	return &cli.Command{
		Name:      "start",
		Usage:     "make a workspace live: its sandbox stays up, with its processes, ports and variables",
		ArgsUsage: "NAME",
		Description: "The flags hold for every command, until `playpen stop`.\n\n" +
			"  playpen start --local chat\n  playpen start --on laptop --allow pypi.org --memory 2G fix",
		Flags:  withJSON(policyFlags()...),
		Before: console.ShowTransfers,
		Action: withSession(0, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			if len(args) == 0 {
				return console.Usage(c, "start needs the NAME of a workspace; to start the server, run `playpen-serve`")
			}
			r, err := readLiveRequest(c, job.ActionStart, args[0])
			if err != nil {
				return err
			}
			return s.Start(c.Context, r)
		}),
	}
}
