package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
)

func captureCommand() *cli.Command {
	return &cli.Command{
		Name:      "capture",
		Usage:     "store and sign a disk as a golden image",
		ArgsUsage: "IMAGE SOURCE",
		Description: "SOURCE is a disk that is not in use, an image file (raw or qcow2, perhaps\n" +
			"compressed with gzip, xz or zstd), or - for standard input.\n\n" +
			"Example:\n  playpen-reimage capture clean /dev/sdb\n  playpen-reimage capture clean --from laptop",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "for", Usage: "let `MACHINE`, and no other, read the image from the host"},
			&cli.StringFlag{Name: "from", Usage: "in place of SOURCE, take the disk that the rescue stick of `MACHINE` sends"},
			&cli.StringFlag{Name: "timeout", Usage: "with --from, give up after `D`", Value: "12h"},
			&cli.BoolFlag{Name: "keep-free", Usage: "store free space too, as when a hash kept elsewhere covers it"},
			console.JSONFlag(),
		},
		Action: capture,
	}
}

func capture(c *cli.Context) error {
	if c.IsSet("from") {
		return captureFrom(c)
	}
	args, err := console.Args(c, 2, 2)
	if err != nil {
		return err
	}
	name, source := args[0], args[1]
	if source == "-" && isTerminal(c.App.Reader) {
		return console.Usage(c, "standard input is a terminal, not a disk")
	}
	host, err := hostFor(name)
	if err != nil {
		return err
	}
	var machine string
	if c.IsSet("for") {
		if machine, err = machineName(host, c.String("for")); err != nil {
			return err
		}
	}
	bar := progress.New(c.App.ErrWriter)
	fill := func(sink provisioning.Sink) (*provisioning.Index, error) {
		return provisioning.Capture(c.Context, sink, source, provisioning.CaptureOptions{
			Stdin: c.App.Reader, TempDir: string(host), Progress: bar.Update, KeepFree: c.Bool("keep-free"),
			Whole: func(where, why string) {
				bar.Clear()
				console.Say(c, "capturing all of %s: %s", where, why)
			},
		})
	}
	image, err := store(c.Context, host, name, machine, sayPast(c, bar), fill)
	bar.Clear()
	if err != nil {
		return err
	}
	return reportStored(c, "captured", image)
}

// sayPast returns a way to speak that first takes the bar off the screen.
func sayPast(c *cli.Context, bar *progress.Bar) func(format string, args ...any) {
	return func(format string, args ...any) {
		bar.Clear()
		console.Say(c, format, args...)
	}
}

func reportStored(c *cli.Context, how string, image summary) error {
	if image.Replaced != "" {
		console.Say(c, "the earlier image of that name is still there, as %s", image.Replaced)
	}
	return console.Report(c, image, "%s %s: %s, stored in %s", how, image.Name, text.Size(image.Size), text.Size(image.Stored))
}
