package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "compare a disk or a file with a golden image",
		ArgsUsage: "IMAGE TARGET",
		Description: "It writes nothing. IMAGE is a name, or NAME@sha256:HEX for one version.\n\n" +
			"It exits with 0 if TARGET is identical to the image, 1 if it differs, and 2 if they could not be " +
			"compared.\n\n" +
			"  playpen-reimage verify clean /dev/sdb",
		Flags:  []cli.Flag{quickFlag(), hostFlag(), console.JSONFlag()},
		Action: withCatalog(2, verify),
	}
}

func quickFlag() cli.Flag {
	return &cli.BoolFlag{Name: "quick", Usage: "skip free space, and any part of the disk past the end of the image"}
}

func request(c *cli.Context) catalog.Request {
	return catalog.Request{Image: c.Args().Get(0), Target: c.Args().Get(1), Quick: c.Bool("quick")}
}

func verify(c *cli.Context, from catalog.Catalog) error {
	identical, err := catalog.Verify(c.Context, console.For(c), from, request(c))
	if err != nil || identical {
		return err
	}
	return console.Exit(exitDrifted, nil)
}
