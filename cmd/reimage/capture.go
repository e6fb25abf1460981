package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/console/progress"
	"playpen/internal/home"
	"playpen/internal/text"
	"playpen/provisioning"
	"playpen/storage/share"
)

func captureCommand() *cli.Command {
	return &cli.Command{
		Name:      "capture",
		Usage:     "store and sign a disk as a golden image",
		ArgsUsage: "IMAGE SOURCE",
		Description: "SOURCE is a disk that is not in use, an image file (raw or qcow2, perhaps\n" +
			"compressed with gzip, xz or zstd), or - for standard input.\n\n" +
			"Example:\n  playpen-reimage capture clean /dev/sdb",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: capture,
	}
}

func capture(c *cli.Context) error {
	args, err := console.Args(c, 2, 2)
	if err != nil {
		return err
	}
	name, source := args[0], args[1]
	if source == "-" && isTerminal(c.App.Reader) {
		return console.Usage(c, "standard input is a terminal, not a disk")
	}
	host, err := home.FindHost()
	if err != nil {
		return err
	}
	if err := host.Share().CheckNew(share.Images, name); err != nil {
		return err
	}
	if !host.Exists() {
		if _, err := host.Init(home.Network{}); err != nil {
			return err
		}
	}
	bar := progress.New(c.App.ErrWriter)
	image, err := store(c.Context, host, name, source, provisioning.CaptureOptions{
		Stdin: c.App.Reader, TempDir: string(host), Progress: bar.Update,
		Whole: func(where, why string) {
			bar.Clear()
			console.Say(c, "capturing all of %s: %s", where, why)
		},
	})
	bar.Clear()
	if err != nil {
		return err
	}
	return console.Report(c, image, "captured %s: %s, stored in %s", name, text.Size(image.Size), text.Size(image.Stored))
}
