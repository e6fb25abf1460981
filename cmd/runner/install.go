//go:build linux

package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/cli/service"
	"playpen/internal/machine/runner"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
)

func installCommand() *cli.Command {
	return &cli.Command{
		Name:  "install",
		Usage: "run the runner as a systemd service, now and after every boot",
		Description: "It needs root, and the service runs as the user who joined. It also keeps the machine from " +
			"suspending, even with its lid closed. Run this command again to change the service's flags, or to install " +
			"a newer runner.\n\n" +
			"  sudo playpen-runner install --jobs 2",
		Flags: []cli.Flag{
			jobsFlag(),
			hostFlag(),
			&cli.BoolFlag{Name: "allow-unconfined", Usage: "also accept unconfined jobs, which run with no sandbox"},
			console.JSONFlag(),
		},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			dir, err := runner.JoinedFolder()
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
			if host := hostAddress(c); host != "" {
				r.Args = append(r.Args, "--host="+host)
			}
			return installService(c, r, id)
		},
	}
}

// planService describes the service, with the flags that were given before the verb or after it.
func planService(c *cli.Context, dir home.Runner) (service.Runner, error) {
	var args []string
	for _, level := range c.Lineage()[:2] {
		given := level.LocalFlagNames()
		if slices.Contains(given, "allow-unconfined") {
			args = append(args, fmt.Sprint("--allow-unconfined=", level.Bool("allow-unconfined")))
		}
		if jobs := level.Int("jobs"); slices.Contains(given, "jobs") {
			if jobs < 1 || jobs > wire.MaxSlots {
				return service.Runner{}, console.Usage(c, "--jobs must be from 1 to %d", wire.MaxSlots)
			}
			args = append(args, fmt.Sprint("--jobs=", jobs))
		}
	}
	r, err := runner.PlanService(c.Context, dir, console.For(c).Say)
	r.Args = args
	return r, err
}

func installService(c *cli.Context, r service.Runner, id uplink.Identity) error {
	files, err := service.This().InstallRunner(c.Context, r)
	if err != nil {
		return fmt.Errorf("%w; this machine has joined, so fix that and run `sudo playpen-runner install`", err)
	}
	defer console.Say(c, "this machine no longer suspends; `journalctl -u playpen-runner` shows the log, "+
		"and `sudo playpen-runner uninstall` undoes it all")
	joined := map[string]any{"name": id.Name, "addresses": id.Addresses, "host_key": id.HostKey, "files": files}
	return console.Report(c, joined, "%s takes jobs, now and after every boot", id.Name)
}
