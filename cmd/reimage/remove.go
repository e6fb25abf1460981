package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/storage/share"
)

func removeCommand() *cli.Command {
	return &cli.Command{
		Name:        "remove",
		Usage:       "withdraw a golden image, with all its versions",
		ArgsUsage:   "IMAGE",
		Description: "`playpen gc` then frees the chunks that no other image uses.\n\nExample:\n  playpen-reimage remove clean",
		Flags:       []cli.Flag{console.YesFlag(), console.JSONFlag()},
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
	if console.ShouldAsk(c) {
		if err := confirmRemoval(c, host, args[0]); err != nil {
			return err
		}
	}
	if err := checkUnused(host, args[0]); err != nil {
		return err
	}
	if err := host.Share().Remove(share.Images, args[0]); err != nil {
		return withListHint(host, args[0], err)
	}
	return console.Report(c, map[string]string{"removed": args[0]}, "removed %s", args[0])
}

// confirmRemoval lists the versions that would go, and asks. It does not ask about what would be refused.
func confirmRemoval(c *cli.Context, host home.Host, name string) error {
	if err := checkUnused(host, name); err != nil {
		return err
	}
	if err := share.CheckName(name); err != nil {
		return err
	}
	// Any other error is of a damaged record, which must not keep an image from being removed.
	if _, err := host.Share().Lookup(share.Images, share.Name{Base: name}); errors.Is(err, share.ErrNotFound) {
		return withListHint(host, name, err)
	}
	console.Say(c, "about to remove the image %s; nothing can then be restored from any version of it", name)
	versions, _ := host.Share().Versions()
	for _, v := range versions {
		if v.Kind == share.Images && strings.EqualFold(v.Pinned.Base, name) {
			fmt.Fprintf(c.App.ErrWriter, "  %s\n", v.Pinned)
		}
	}
	return console.Confirm(c, "nothing was removed")
}
