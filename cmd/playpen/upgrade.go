package main

import (
	"math"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/fleet"
	"playpen/internal/operator/terminal"
)

func upgradeCommand() *cli.Command {
	return &cli.Command{
		Name:      "upgrade",
		Usage:     "upgrade the runner on machines to this host's version",
		ArgsUsage: "(MACHINE… | --all)",
		Description: "The host signs its own playpen-runner and sends it to each machine. A machine switches to it " +
			"between jobs, and goes back to the old one by itself if the new one does not connect. If a reset brings " +
			"the old runner back, the machine is upgraded again before it gets a job.\n\n" +
			"  playpen upgrade --all",
		Flags: withJSON(toggle("all", "upgrade every machine")),
		Action: withSetUpHost(0, math.MaxInt, func(c *cli.Context, s terminal.Session, names []string) error {
			if c.Bool("all") == (len(names) > 0) {
				return console.Usage(c, "name the machines, or else give --all")
			}
			outcomes, err := fleet.Upgrade(c.Context, s.Client, s.Printer, names)
			if err != nil {
				return err
			}
			err = console.List(c, outcomes, "", "NAME\tSTATE\tVERSION\tNOTE", func(u fleet.Upgraded) []string {
				return []string{u.Name, u.State, u.Version, u.Note}
			})
			if err == nil && slices.ContainsFunc(outcomes, fleet.Upgraded.IsFault) {
				return console.Exit(1, nil)
			}
			return err
		}),
	}
}
