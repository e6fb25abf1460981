package main

import (
	"strconv"

	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/text"
	"playpen/provisioning"
	"playpen/storage/share"
)

func listCommand() *cli.Command {
	return &cli.Command{
		Name:        "list",
		Usage:       "list the golden images",
		Description: "Example:\n  playpen-reimage list --json",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action:      list,
	}
}

func list(c *cli.Context) error {
	if _, err := console.Args(c, 0, 0); err != nil {
		return err
	}
	host, err := home.FindHost()
	if err != nil {
		return err
	}
	names, err := host.Share().Names(share.Images)
	if err != nil {
		return err
	}
	var images []summary
	for _, name := range names {
		// One bad image must not hide the others.
		if image, _, err := openImage(c.Context, name); err != nil {
			images = append(images, summary{Image: provisioning.Image{Name: name}, Error: err.Error()})
		} else {
			images = append(images, summary{Image: image.Predicate(), Pinned: share.Name{Base: name, Pin: image.Pin()}.String()})
		}
	}
	const empty = "no images yet; make one with `playpen-reimage capture IMAGE SOURCE`"
	return console.List(c, images, empty, "NAME\tSIZE\tSTORED\tSECTOR\tPINNED", func(s summary) []string {
		if s.Error != "" {
			return []string{s.Name, "-", "-", "-", s.Error}
		}
		return []string{s.Name, text.Size(s.Size), text.Size(s.Stored), strconv.FormatInt(s.SectorSize, 10), s.Pinned}
	})
}
