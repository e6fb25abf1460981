package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
)

func showCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "show how an image was built, and the version of each package in it",
		ArgsUsage: "IMAGE",
		Description: "A Wi-Fi password is not shown. A captured image has no such record.\n\n" +
			"  playpen-reimage show clean",
		Flags: []cli.Flag{console.JSONFlag()},
		Action: withHost(1, 1, func(c *cli.Context, host *client.Client) error {
			return images.Show(c.Context, host, console.For(c), c.Args().First())
		}),
	}
}
