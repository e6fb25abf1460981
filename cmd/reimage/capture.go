package main

import (
	"math"
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
	"playpen/internal/protocol/text"
)

func captureCommand() *cli.Command {
	return &cli.Command{
		Name:      "capture",
		Usage:     "store and sign a disk as a golden image",
		ArgsUsage: "IMAGE SOURCE",
		Description: "SOURCE is a disk that is not in use, a raw or qcow2 file, or - for stdin. A file may be " +
			"compressed with gzip, xz or zstd. With --from, give no SOURCE: the command waits for that machine's " +
			"rescue stick to send its disk.\n\n" +
			"Capturing under a name that exists adds a new version of that image.\n\n" +
			"  playpen-reimage capture clean /dev/sdb\n" +
			"  playpen-reimage capture clean --from laptop",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "for", Usage: "let `MACHINE`, and no other, read the image from the host"},
			&cli.StringFlag{Name: "from", Usage: "capture the disk that the rescue stick of `MACHINE` sends"},
			&cli.StringFlag{Name: "timeout", Usage: "with --from, give up after `DURATION`", Value: "12h"},
			&cli.BoolFlag{Name: "keep-free", Usage: "store free space too, so that every byte of the disk is kept"},
			console.JSONFlag(),
		},
		Action: withHost(0, math.MaxInt, capture),
	}
}

func capture(c *cli.Context, host *client.Client) error {
	if c.IsSet("from") {
		return captureFrom(c, host)
	}
	args, err := console.Args(c, 2, 2)
	if err != nil {
		return err
	}
	source := images.Source{Path: args[1], Stdin: c.App.Reader, For: forMachine(c), KeepFree: c.Bool("keep-free")}
	if f, ok := source.Stdin.(*os.File); ok && source.Path == "-" && console.IsTerminal(f) {
		return console.Usage(c, "standard input is a terminal, not a disk")
	}
	image, err := images.Capture(c.Context, host, console.For(c), args[0], source)
	if err != nil {
		return err
	}
	return reportStored(c, "captured", image)
}

func captureFrom(c *cli.Context, host *client.Client) error {
	if c.NArg() != 1 || c.IsSet("for") || c.IsSet("keep-free") {
		return console.Usage(c, "--from takes IMAGE alone, with no SOURCE, --for or --keep-free")
	}
	timeout, err := text.ParseDuration(c.String("timeout"))
	if err != nil {
		return err
	}
	image, err := images.Receive(c.Context, host, console.For(c), c.Args().First(), c.String("from"), timeout)
	if err != nil {
		return err
	}
	return reportStored(c, "captured", image)
}

// forMachine returns the value of --for, or nil. An empty value is refused later, so it must not count as no flag.
func forMachine(c *cli.Context) *string {
	if !c.IsSet("for") {
		return nil
	}
	return new(c.String("for"))
}

func reportStored(c *cli.Context, how string, image catalog.Summary) error {
	if image.Replaced != "" {
		console.Say(c, "the earlier image of that name is still there, as %s", image.Replaced)
	}
	return console.Report(c, image, "%s %s: %s, stored in %s",
		how, image.Name, text.Size(image.Size), text.Size(image.Stored))
}
