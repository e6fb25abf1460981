//go:build linux

package main

import (
	"math"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/uplink"
)

func joinCommand() *cli.Command {
	return &cli.Command{
		Name:        "join",
		Usage:       "make a key, enrol it with the host, and pin the host and its signer",
		ArgsUsage:   "TOKEN",
		Description: "Get the token with `playpen invite NAME` on the host.\n\n  playpen-runner join playpen_AXsibiI6…",
		Flags:       []cli.Flag{hostFlag(), console.JSONFlag()},
		Action: func(c *cli.Context) error {
			words, err := console.Args(c, 1, math.MaxInt) // A token that was wrapped arrives in parts.
			if err != nil {
				return err
			}
			dir, err := home.FindRunner()
			if err != nil {
				return err
			}
			id, err := uplink.Join(c.Context, strings.Join(words, ""), hostAddress(c, ""), dir.Identity())
			if err != nil {
				return err
			}
			return console.Report(c, map[string]any{"name": id.Name, "addresses": id.Addresses, "host_key": id.HostKey},
				"joined as %s; start `playpen-runner` to take jobs, or restart it if it is running", id.Name)
		},
	}
}
