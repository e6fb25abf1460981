//go:build linux

package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/cli/service"
	"playpen/internal/machine/upgrade"
	"playpen/internal/machine/uplink"
)

func joinCommand() *cli.Command {
	return &cli.Command{
		Name:      "join",
		Usage:     "join a host, using an invitation",
		ArgsUsage: "TOKEN",
		Description: "Get the TOKEN with `playpen invite --token NAME` on the host. This command creates a key for " +
			"the machine and registers it with the host. It also records the host's keys, so the machine accepts jobs " +
			"from no other.\n\n" +
			"  playpen-runner join playpen_AXsibiI6…",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "install", Usage: "also install the runner as a service, which needs root"},
			hostFlag(),
			console.JSONFlag(),
		},
		Action: func(c *cli.Context) error {
			words, err := console.Args(c, 1, math.MaxInt) // A token that was wrapped arrives in parts.
			if err != nil {
				return err
			}
			dir, err := home.FindRunner()
			if err != nil {
				return err
			}
			var r service.Runner
			if c.Bool("install") {
				if r, err = planService(c, dir); err != nil {
					return err
				}
				r.Args = append(service.This().RunnerFlags(), r.Args...) // Those that are given now come last, and win.
				// The key would be root's, and the service could not read it.
				if r.UID != 0 {
					return fmt.Errorf("%s is another user's; join as that user, and then run `sudo playpen-runner install`", dir)
				}
			}
			id, err := uplink.Join(c.Context, strings.Join(words, ""), hostAddress(c), dir.Identity())
			if err != nil {
				return err
			}
			if err := upgrade.In(string(dir)).Clear(); err != nil { // They were signed for its earlier self.
				return err
			}
			if c.Bool("install") {
				return installService(c, r, id)
			}
			return console.Report(c, map[string]any{"name": id.Name, "addresses": id.Addresses, "host_key": id.HostKey},
				"joined as %s; to take jobs, start or restart `playpen-runner`, or run `sudo playpen-runner install`", id.Name)
		},
	}
}
