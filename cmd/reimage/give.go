package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
)

func giveCommand() *cli.Command {
	return &cli.Command{
		Name:      "give",
		Usage:     "let one machine's rescue stick, and no other, read a golden image",
		ArgsUsage: "IMAGE MACHINE",
		Description: "Use it for an image that belongs to no machine, such as one whose machine was revoked. A new " +
			"machine of the same name does not inherit that image.\n\n" +
			"It gives only the current version. For an earlier one, write IMAGE@sha256:HEX.\n\n" +
			"  playpen-reimage give backup laptop",
		Flags:  []cli.Flag{console.YesFlag(), console.JSONFlag()},
		Action: withHost(2, 2, give),
	}
}

func give(c *cli.Context, host *client.Client) error {
	name := c.Args().First()
	var confirm func() error
	if !c.Bool("yes") {
		confirm = func() error { return console.Confirm(c, "nothing was changed") }
	}
	given, err := images.Give(c.Context, host, console.For(c), name, c.Args().Get(1), confirm)
	if err != nil {
		return err
	}
	return console.Report(c, map[string]string{"image": name, "for": given.Machine}, "%s is for %s", name, given.Machine)
}
