package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/cli/service"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
	"playpen/provisioning/debian"
)

func buildCommand() *cli.Command {
	return &cli.Command{
		Name:      "build",
		Usage:     "build a bootable Debian image with the runner in it",
		ArgsUsage: "IMAGE",
		Description: "The image boots by BIOS and by UEFI. Without --for it holds no key. Needs Linux.\n\n" +
			"Example:\n  playpen-reimage build --for laptop --package python3-numpy clean",
		Flags: debianFlags(
			&cli.StringFlag{Name: "for", Usage: "add an identity for `MACHINE`, which alone may read the image"},
			&cli.StringFlag{Name: "size", Usage: "the disk has `N` bytes", Value: text.Size(debian.DefaultSize)},
		),
		Action: build,
	}
}

func build(c *cli.Context) error {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	if c.IsSet("wifi") && !c.IsSet("for") {
		return console.Usage(c, "--wifi needs --for, since an image for no machine holds no secret")
	}
	o, err := debianOptions(c, "playpen-runner")
	if err != nil {
		return err
	}
	unit, err := service.Runner{Program: o.Files[0].Path, Dir: runnerDir}.Unit()
	if err != nil {
		return err
	}
	o.Files = slices.Insert(o.Files, 0, debian.File{Path: service.RunnerUnitFile, Data: unit, Mode: 0o644})
	if o.Size, err = text.ParseSize(c.String("size")); err != nil {
		return err
	}
	host, err := hostFor(args[0])
	if err != nil {
		return err
	}
	if err := checkOwner(host, args[0], c.String("for")); err != nil {
		return err
	}
	var key newKey
	if c.IsSet("for") {
		if key, err = issueKey(host, c.String("for")); err != nil {
			return err
		}
		o.Files = append(o.Files, key.file)
	}
	return withDisk(c.Context, host, o, func(disk string) error {
		bar := progress.New(c.App.ErrWriter)
		fill := func(sink provisioning.Sink) (*provisioning.Index, error) {
			index, err := provisioning.Capture(c.Context, sink, disk, provisioning.CaptureOptions{Progress: bar.Update})
			if err == nil {
				err = recordBuilt(host, index.Image(args[0]))
			}
			if err == nil && key.machine != "" {
				err = key.enrol(host, false)
			}
			return index, err
		}
		image, err := store(c.Context, host, args[0], key.machine, sayPast(c, bar), fill)
		bar.Clear()
		if err != nil {
			return err
		}
		return reportStored(c, "built", image)
	})
}
