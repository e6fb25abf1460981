//go:build linux

package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/runner"
	"playpen/storage/share"
)

func fetchCommand() *cli.Command {
	return &cli.Command{
		Name:        "fetch",
		Usage:       "put a verified copy of a published script in a new or empty folder",
		ArgsUsage:   "NAME[@sha256:HEX] DIR",
		Description: "  playpen-runner fetch report ./report",
		Flags:       []cli.Flag{hostFlag(), console.JSONFlag()},
		Before:      console.ShowTransfers,
		Action: func(c *cli.Context) error {
			args, err := console.Args(c, 2, 2)
			if err != nil {
				return err
			}
			name, err := share.ParseName(args[0])
			if err != nil {
				return err
			}
			link, err := dial(c)
			if err != nil {
				return err
			}
			defer link.Close()
			if name, err = runner.Fetch(c.Context, link, name, args[1]); err != nil {
				return err
			}
			return console.Report(c, map[string]string{"name": name.Base, "pin": name.String(), "dir": args[1]},
				"%s is verified and in %s", name, args[1])
		},
	}
}
