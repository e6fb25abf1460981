package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/rescue"
)

// menuCommand is what a rescue stick runs on its consoles.
func menuCommand() *cli.Command {
	return &cli.Command{
		Name:   "menu",
		Hidden: true,
		Flags:  []cli.Flag{hostFlag()},
		Action: func(c *cli.Context) error {
			return rescue.ServeConsole(c.Context, c.App.Reader, console.For(c), c.String("host"))
		},
	}
}
