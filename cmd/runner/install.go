//go:build linux

package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/service"
	"playpen/internal/machine/uplink"
)

func installCommand() *cli.Command {
	return &cli.Command{
		Name:  "install",
		Usage: "take jobs now and after every boot, as a systemd service, and never suspend",
		Description: "The service runs as the user who joined. Run it again to change its flags or to upgrade.\n\n" +
			"  sudo playpen-runner install --jobs 2",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "jobs", Usage: "take `N` jobs at a time", DefaultText: "1"},
			hostFlag(),
			&cli.BoolFlag{Name: "allow-unconfined", Usage: "also take jobs that are signed to run with no sandbox"},
			console.JSONFlag(),
		},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			dir, err := joinedFolder()
			if err != nil {
				return err
			}
			r, err := planService(c, dir)
			if err != nil {
				return err
			}
			id, err := uplink.LoadIdentity(dir.Identity())
			if err != nil {
				return err
			}
			if host := hostAddress(c, ""); host != "" {
				r.Args = append(r.Args, "--host="+host)
			}
			return install(c, r, id)
		},
	}
}

func install(c *cli.Context, r service.Runner, id uplink.Identity) error {
	files, err := service.This().InstallRunner(c.Context, r)
	if err != nil {
		return fmt.Errorf("%w; this machine has joined, so mend that and run `sudo playpen-runner install`", err)
	}
	defer console.Say(c, "this machine no longer suspends; `journalctl -u playpen-runner` shows the log, and `sudo playpen-runner uninstall` undoes it all")
	return console.Report(c, map[string]any{"name": id.Name, "addresses": id.Addresses, "host_key": id.HostKey, "files": files},
		"%s takes jobs, now and after every boot", id.Name)
}

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:        "uninstall",
		Usage:       "stop and remove the service, and let the machine suspend again",
		Description: "The machine's key and workspaces stay; `playpen revoke NAME` on the host shuts it out.\n\n  sudo playpen-runner uninstall",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			if os.Geteuid() != 0 {
				return errNotRoot
			}
			removed, err := service.This().UninstallRunner(c.Context)
			switch {
			case err != nil:
				return err
			case len(removed) == 0:
				return console.Report(c, map[string]any{"removed": []string{}}, "playpen-runner is not installed")
			}
			return console.Report(c, map[string]any{"removed": removed}, "the service is removed; the key stays until you run `playpen revoke NAME` on the host")
		},
	}
}
