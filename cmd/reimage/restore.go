package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/provisioning"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "restore",
		Usage:     "make a disk or a file equal to a golden image",
		ArgsUsage: "IMAGE TARGET",
		Description: "Writes only what differs, and creates a file that is missing. If it is cut\n" +
			"short, run it again.\n\n" +
			"Example:\n  playpen-reimage restore clean /dev/sdb",
		Flags:  []cli.Flag{console.YesFlag(), quickFlag(), hostFlag(), console.JSONFlag()},
		Action: withCatalog(2, restore),
	}
}

func restore(c *cli.Context, from catalog.Catalog) error {
	var confirm func() error
	if !c.Bool("yes") {
		confirm = func() error { return console.Confirm(c, "nothing was written") }
	}
	err := catalog.Restore(c.Context, console.For(c), from, request(c), confirm)
	if errors.Is(err, provisioning.ErrUnfinished) && c.Err() != nil {
		return console.Exit(console.ExitInterrupted, fmt.Errorf("interrupted; %w", provisioning.ErrUnfinished))
	}
	return err
}
