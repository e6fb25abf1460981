package main

import (
	"cmp"
	"strconv"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
	"playpen/storage/share"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list the golden images",
		Description: "Example:\n  playpen-reimage list --json",
		Flags:       []cli.Flag{hostFlag(), console.JSONFlag()},
		Action:      list,
	}
}

func list(c *cli.Context) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	from, err := openCatalogue(c)
	if err != nil {
		return err
	}
	defer from.Close()
	names, err := from.Images(c.Context)
	if err != nil {
		return err
	}
	var images []summary
	for _, name := range names {
		// One bad image must not hide the others.
		if image, _, err := openImage(from, name); err != nil {
			images = append(images, summary{Image: provisioning.Image{Name: name}, Error: err.Error()})
		} else {
			images = append(images, summary{Image: image.Predicate(), Pinned: share.Name{Base: name, Pin: image.Pin()}.String()})
		}
	}
	empty := "no images yet; make one with `playpen-reimage capture IMAGE SOURCE`"
	if _, local := from.(ownShare); !local {
		empty = "the host has no image for this machine; make one there with `playpen-reimage build --for MACHINE IMAGE`"
	}
	return console.List(c, images, empty, "NAME\tSIZE\tSTORED\tSECTOR\tFOR\tPINNED", func(s summary) []string {
		if s.Error != "" {
			return []string{s.Name, "-", "-", "-", "-", s.Error}
		}
		return []string{s.Name, text.Size(s.Size), text.Size(s.Stored), strconv.FormatInt(s.SectorSize, 10), cmp.Or(s.For, "-"), s.Pinned}
	})
}
