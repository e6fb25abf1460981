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
		Usage:     "overwrite a disk or a file with a golden image",
		ArgsUsage: "IMAGE TARGET",
		Description: "It asks first, and then writes only the parts of TARGET that differ. If TARGET is a file that " +
			"does not exist, it is created. If the restore is interrupted, run it again to finish.\n\n" +
			"  playpen-reimage restore clean /dev/sdb",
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
