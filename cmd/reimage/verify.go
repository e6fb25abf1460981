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
		Description: "Writes nothing. Exit status: 0 identical, 1 drifted, 2 could not tell.\n\n" +
			"Example:\n  playpen-reimage verify clean /dev/sdb",
		Flags:  []cli.Flag{quickFlag(), hostFlag(), console.JSONFlag()},
		Action: withCatalog(2, verify),
	}
}

func quickFlag() cli.Flag {
	return &cli.BoolFlag{Name: "quick", Usage: "leave out free space and the disk beyond the image"}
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
