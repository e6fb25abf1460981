//go:build linux

package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage/share"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list the host's published scripts, and check their signatures",
		Description: "  playpen-runner list --json",
		Flags:       []cli.Flag{hostFlag(), console.JSONFlag()},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			link, err := dial(c)
			if err != nil {
				return err
			}
			defer link.Close()
			names, err := link.Scripts(c.Context)
			if err != nil {
				return err
			}
			return console.Scripts(c, names, func(name share.Name) (signing.Verified[job.Script], error) {
				script, _, err := link.Script(name)
				return script, err
			})
		},
	}
}
