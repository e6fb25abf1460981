package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/storage/share"
)

func removeCommand() *cli.Command {
	return &cli.Command{
		Name:        "remove",
		Usage:       "withdraw a golden image, with all its versions",
		ArgsUsage:   "IMAGE",
		Description: "`playpen gc` then frees the chunks that no other image uses.\n\nExample:\n  playpen-reimage remove clean",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action:      remove,
	}
}

func remove(c *cli.Context) error {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	host, err := home.FindHost()
	if err != nil {
		return err
	}
	if err := checkUnused(host, args[0]); err != nil {
		return err
	}
	if err := host.Share().Remove(share.Images, args[0]); err != nil {
		return withListHint(host, args[0], err)
	}
	return console.Report(c, map[string]string{"removed": args[0]}, "removed %s", args[0])
}
