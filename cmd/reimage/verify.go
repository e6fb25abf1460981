package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/provisioning"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "compare a disk or a file with a golden image",
		ArgsUsage: "IMAGE TARGET",
		Description: "Writes nothing. Exit status: 0 identical, 1 drifted, 2 could not tell.\n\n" +
			"Example:\n  playpen-reimage verify clean /dev/sdb",
		Flags:  []cli.Flag{quickFlag(), hostFlag(), console.JSONFlag()},
		Action: verify,
	}
}

func quickFlag() cli.Flag {
	return &cli.BoolFlag{Name: "quick", Usage: "leave out free space and the disk beyond the image"}
}

func verify(c *cli.Context) error {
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
	bar := progress.New(c.App.ErrWriter)
	report, err := provisioning.Verify(c.Context, image, src, args[1], provisioning.Options{Quick: c.Bool("quick"), Progress: bar.Update})
	bar.Clear()
	if err != nil {
		return err
	}
	r := result{Image: image.Predicate().Name, Target: args[1], Report: report}
	if err := r.print(c, r.verifyLines()); err != nil || r.Identical {
		return err
	}
	return console.Exit(exitDrifted, nil)
}
