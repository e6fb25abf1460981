package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/doctor"
	"playpen/internal/operator/terminal"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check this host, its bucket and its machines, and say what to do about each fault",
		Description: "It exits with 1 if it finds a fault; a warning does not count. " +
			"To test the bucket it stores a few small objects, and removes them.\n\n  playpen doctor --json",
		Flags: withJSON(toggle("deep", "also read every byte of the share, and run a job on each connected machine")),
		Action: withSession(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			return doctor.Run(c.Context, s.Client, s.Printer, c.Bool("deep"))
		}),
	}
}
