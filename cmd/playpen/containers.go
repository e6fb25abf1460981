package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/packages"
	"playpen/internal/operator/packages/container"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/text"
	"playpen/storage/share"
)

func containersCommand() *cli.Command {
	return &cli.Command{
		Name:  "containers",
		Usage: "manage Docker and Podman images for jobs to run in",
		Description: "A job that is given --container sees that container's programs and libraries instead of the " +
			"machine's. The machine needs neither Docker nor Podman.\n\n" +
			"  docker save -o sci.tar sci\n" +
			"  playpen containers add sci sci.tar\n" +
			"  playpen run --container sci plot.py",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "sign and store an image that `docker save` or `podman save` wrote",
			ArgsUsage: "NAME (FILE.tar | FOLDER | -)",
			Description: "Give the saved file or folder, or - to read it from stdin.\n\n" +
				"  playpen containers add sci sci.tar\n" +
				"  playpen containers add --image sci:2 sci all.tar",
			Flags: withJSON(
				option("image", "if the file holds several images, take the one with this `TAG` or ID", ""),
				option("platform", "if the image has several platforms, take `PLATFORM`, such as linux/arm64",
					"this computer's architecture"),
			),
			Before: console.ShowTransfers,
			Action: withSession(2, 2, addContainer),
		}, {
			Name:        "list",
			Usage:       "list the containers",
			Description: "  playpen containers list --json",
			Flags:       withJSON(),
			Action:      withSetUpHost(0, 0, listContainers),
		}, removePackageCommand(share.Containers, "container")},
	}
}

func addContainer(c *cli.Context, s terminal.Session, args []string) error {
	choice := container.Choice{Image: c.String("image"), Platform: c.String("platform")}
	added, err := packagesOf(s).AddContainer(c.Context, args[0], args[1], choice)
	if err != nil {
		return err
	}
	return s.Report(added, "%s", share.Name{Base: added.Name, Pin: added.Pin})
}

func listContainers(c *cli.Context, s terminal.Session, _ []string) error {
	all, err := packagesOf(s).Containers(c.Context)
	if err != nil {
		return err
	}
	const none = "there are none; add one with `playpen containers add NAME FILE.tar`"
	return console.List(c, all, none, "NAME\tIMAGE\tARCH\tSIZE", func(r packages.Container) []string {
		return []string{r.Name, fmt.Sprintf("%.12s", r.Image), r.Arch, text.Size(r.Size)}
	})
}
