package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list the golden images",
		Description: "  playpen-reimage list --json",
		Flags:       []cli.Flag{hostFlag(), console.JSONFlag()},
		Action:      withCatalog(0, list),
	}
}

func list(c *cli.Context, from catalog.Catalog) error {
	listed, err := catalog.List(c.Context, from)
	local, isLocal := from.(catalog.Local)
	if err == nil && isLocal && len(listed) > 0 {
		host := client.New(local.Host)
		defer host.Close()
		err = images.NameOwners(host, listed)
	}
	if err != nil {
		return err
	}
	empty := "no images yet; make one with `playpen-reimage capture IMAGE SOURCE`"
	if !isLocal {
		empty = "the host has no image for this machine; make one there with `playpen-reimage build --for MACHINE IMAGE`"
	}
	return console.List(c, listed, empty, catalog.Columns, catalog.Summary.Row)
}
