package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
)

func removeCommand() *cli.Command {
	return &cli.Command{
		Name:      "remove",
		Usage:     "remove a golden image, with all its versions",
		ArgsUsage: "IMAGE",
		Description: "On a terminal it asks first. Run `playpen gc` afterwards to free the disk space.\n\n" +
			"  playpen-reimage remove clean",
		Flags:  []cli.Flag{console.YesFlag(), console.JSONFlag()},
		Action: withHost(1, 1, remove),
	}
}

func remove(c *cli.Context, host *client.Client) error {
	name := c.Args().First()
	var confirm func() error
	if console.ShouldAsk(c) {
		confirm = func() error { return console.Confirm(c, "nothing was removed") }
	}
	if err := images.Remove(host, console.For(c), name, confirm); err != nil {
		return err
	}
	return console.Report(c, map[string]string{"removed": name}, "removed %s", name)
}
