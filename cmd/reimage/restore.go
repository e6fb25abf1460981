package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "restore",
		Usage:     "make a disk or a file equal to a golden image",
		ArgsUsage: "IMAGE TARGET",
		Description: "Writes only what differs, and creates a file that is missing. If it is cut\n" +
			"short, run it again.\n\n" +
			"Example:\n  playpen-reimage restore clean /dev/sdb",
		Flags:  []cli.Flag{console.YesFlag(), quickFlag(), hostFlag(), console.JSONFlag()},
		Action: restore,
	}
}

func restore(c *cli.Context) error {
	args, err := console.Args(c, 2, 2)
	if err != nil {
		return err
	}
	images, err := openCatalogue(c)
	if err != nil {
		return err
	}
	defer images.Close()
	image, src, err := openImage(images, args[0])
	if err != nil {
		return err
	}
	name := image.Predicate().Name
	bar := progress.New(c.App.ErrWriter)
	o := provisioning.Options{Quick: c.Bool("quick"), Progress: bar.Update}
	if !c.Bool("yes") {
		o.Confirm = func(t provisioning.Target) error { return confirm(c, name, t) }
	}
	report, err := provisioning.Restore(c.Context, image, src, args[1], o)
	bar.Clear()
	if errors.Is(err, provisioning.ErrUnfinished) && c.Err() != nil {
		return console.Exit(console.ExitInterrupted, fmt.Errorf("interrupted; %w", provisioning.ErrUnfinished))
	} else if err != nil {
		return err
	}
	r := result{Image: name, Target: args[1], Report: report}
	return r.print(c, r.restoreLines())
}

func confirm(c *cli.Context, image string, t provisioning.Target) error {
	about := text.Size(t.Size)
	if t.Model != "" {
		about = t.Model + ", " + about
	}
	if len(t.Partitions) == 0 {
		about += ", no partitions"
	}
	console.Say(c, "about to overwrite %s (%s) with the image %s", t.Path, about, image)
	for _, p := range t.Partitions {
		fmt.Fprintf(c.App.ErrWriter, "  %s: %s\n", text.Line(p.Label), text.Size(p.Size))
	}
	if t.LeftOut > 0 {
		console.Say(c, "%s", leftOutLine(t.Path, t.LeftOut))
	}
	fmt.Fprint(c.App.ErrWriter, "All else on it will be lost. ")
	return console.Confirm(c, "nothing was written")
}

func isTerminal(r io.Reader) bool {
	w, ok := r.(io.Writer)
	return ok && console.IsTerminal(w)
}
