package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/packages/container"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

type containerRow struct {
	Name  string         `json:"name"`
	Pin   storage.Digest `json:"pin"`
	Image storage.Digest `json:"image"`
	Arch  string         `json:"arch"`
	Size  int64          `json:"size"`
}

func describeContainer(v signing.Verified[job.Container]) (containerRow, error) {
	image := v.Predicate()
	return containerRow{image.Name, v.Pin(), image.Image, image.Arch, image.Size}, nil
}

func containersCommand() *cli.Command {
	return &cli.Command{
		Name:        "containers",
		Usage:       "use Docker and Podman images as roots for jobs",
		Description: "  docker save -o sci.tar sci\n  playpen containers add sci sci.tar\n  playpen run --container sci plot.py",
		Subcommands: []*cli.Command{{
			Name:        "add",
			Usage:       "sign what `docker save` or `podman save` wrote",
			ArgsUsage:   "NAME (FILE.tar | FOLDER | -)",
			Description: "  playpen containers add sci sci.tar\n  playpen containers add --image sci:2 sci all.tar",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "image", Usage: "of several images, take the one with this `TAG` or ID"},
				&cli.StringFlag{
					Name:        "platform",
					Usage:       "of several platforms, take `P`, such as linux/arm64",
					DefaultText: "this computer's architecture",
				},
				console.JSONFlag(),
			},
			Before: console.ShowTransfers,
			Action: addContainer,
		}, {
			Name:        "list",
			Usage:       "list the containers",
			Description: "  playpen containers list --json",
			Flags:       []cli.Flag{console.JSONFlag()},
			Action: withHost(0, 0, func(c *cli.Context, o operator, _ []string) error {
				rows, err := listPackages(c, o, nil, describeContainer)
				if err != nil {
					return err
				}
				return console.List(c, rows, "there are none; add one with `playpen containers add NAME FILE.tar`", "NAME\tIMAGE\tARCH\tSIZE", func(r containerRow) []string {
					return []string{r.Name, fmt.Sprintf("%.12s", r.Image), r.Arch, text.Size(r.Size)}
				})
			}),
		}, removePackageCommand(share.Containers)},
	}
}

func addContainer(c *cli.Context) error {
	args, err := console.Args(c, 2, 2)
	if err != nil {
		return err
	}
	o, err := newPackageHost(share.Containers, args[0])
	if err != nil {
		return err
	}
	release, err := o.HoldShare(c.Context)
	if err != nil {
		return err
	}
	defer release()
	file := os.Stdin
	if args[1] != "-" {
		if file, err = os.Open(args[1]); err != nil {
			return fmt.Errorf("%w; name a file that `docker save -o FILE IMAGE` wrote", err)
		}
		defer file.Close()
	}
	choice := container.Choice{Image: c.String("image"), Platform: c.String("platform")}
	image, entries, err := container.Import(c.Context, file, choice, o.Share.Blobs())
	if err != nil {
		return err
	}
	if image.Files, err = o.StoreIndex(c.Context, args[0], entries); err != nil {
		return err
	}
	v, err := publishPackage(c, o, image)
	if err != nil {
		return err
	}
	console.Say(c, "%s (%s) for %s; use it with `playpen run --container %s`", text.Count(len(entries), "file"), text.Size(image.Size), image.Arch, image.Name)
	row, _ := describeContainer(v)
	return console.Report(c, row, "%s", share.Name{Base: row.Name, Pin: row.Pin})
}
