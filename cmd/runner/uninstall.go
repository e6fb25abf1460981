//go:build linux

package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/service"
	"playpen/internal/machine/runner"
)

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:  "uninstall",
		Usage: "stop and remove the service, and let the machine suspend again",
		Description: "It needs root. The machine's key and workspaces are kept. To make the key stop working, run " +
			"`playpen revoke NAME` on the host.\n\n" +
			"  sudo playpen-runner uninstall",
		Flags: []cli.Flag{console.JSONFlag()},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			if os.Geteuid() != 0 {
				return runner.ErrNotRoot
			}
			removed, err := service.This().UninstallRunner(c.Context)
			switch {
			case err != nil:
				return err
			case len(removed) == 0:
				return console.Report(c, map[string]any{"removed": []string{}}, "playpen-runner is not installed")
			}
			return console.Report(c, map[string]any{"removed": removed},
				"the service is removed; the key stays until you run `playpen revoke NAME` on the host")
		},
	}
}
