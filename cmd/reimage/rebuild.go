package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
)

func rebuildCommand() *cli.Command {
	return &cli.Command{
		Name:      "rebuild",
		Usage:     "build an image again, with current packages and this host's runner",
		ArgsUsage: "IMAGE",
		Description: "It follows the image's recipe: the flags, files and script that `build` was given. Machines " +
			"get the new version at their next reset.\n\n" +
			"  playpen-reimage rebuild clean",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "suite", Usage: "move to the Debian release `NAME`", DefaultText: "the recipe's"},
			&cli.StringFlag{Name: "mirror", Usage: "fetch packages from `URL`", DefaultText: "the recipe's"},
			&cli.StringFlag{Name: "cache", Usage: "reuse the packages kept in `DIR`, even if they are out of date"},
			console.JSONFlag(),
		},
		Action: withHost(1, 1, func(c *cli.Context, host *client.Client) error {
			changes := images.System{NewIdentity: newIdentity}
			changes.Suite, changes.Mirror, changes.Cache = c.String("suite"), c.String("mirror"), c.String("cache")
			image, err := images.Rebuild(c.Context, host, console.For(c), c.Args().First(), changes)
			if err != nil {
				return err
			}
			return reportStored(c, "rebuilt", image)
		}),
	}
}
