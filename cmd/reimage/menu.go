package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/rescue"
)

// menuCommand is what a rescue system runs on its consoles, and with --unattended beside them.
func menuCommand() *cli.Command {
	return &cli.Command{
		Name:   "menu",
		Hidden: true,
		Flags:  []cli.Flag{hostFlag(), &cli.BoolFlag{Name: "unattended"}},
		Action: func(c *cli.Context) error {
			if c.Bool("unattended") {
				return rescue.Unattended(c.Context)
			}
			return rescue.ServeConsole(c.Context, c.App.Reader, console.For(c), c.String("host"))
		},
	}
}
