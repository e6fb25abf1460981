package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/doctor"
	"playpen/internal/operator/terminal"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check the host and its machines, and say how to fix each fault",
		Description: "It checks the settings, keys, server, ports, disk space, stored data and every machine. It " +
			"needs no running server. To test the bucket, where results are stored, it writes a few small objects and " +
			"removes them.\n\n" +
			"It exits with 1 if it finds a fault, and with 0 if there are only warnings.\n\n" +
			"  playpen doctor\n" +
			"  playpen doctor --deep --json",
		Flags: withJSON(toggle("deep",
			"also check every byte of the stored inputs, packages and images, and run a job on each connected machine")),
		Action: withSession(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			return doctor.Run(c.Context, s.Client, s.Printer, c.Bool("deep"))
		}),
	}
}
