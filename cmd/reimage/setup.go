package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/resets"
	"playpen/provisioning/driver"
	"playpen/provisioning/drivers"
)

func setupCommand() *cli.Command {
	flags := []cli.Flag{
		&cli.StringFlag{Name: "driver", Usage: "the `DRIVER` that resets the machine: " + drivers.Names()},
		&cli.StringFlag{
			Name: "when", DefaultText: "manual",
			Usage: "the reset `POLICY`: manual, dirty, idle or every-run",
		},
		&cli.StringFlag{
			Name: "idle-after", DefaultText: "10s",
			Usage: "with --when idle, reset the machine once it has been idle for `DURATION`",
		},
		&cli.StringFlag{
			Name: "drain", DefaultText: "10m",
			Usage: "before a reset, wait up to `DURATION` for the results of a job that has ended",
		},
		&cli.StringFlag{
			Name: "timeout", DefaultText: "10m",
			Usage: "allow the driver `DURATION` for a reset, and the runner as long again to connect",
		},
		&cli.BoolFlag{
			Name:  "fenced",
			Usage: "declare that the machine can reach only this host, so that its jobs' connections go through the host",
		},
		&cli.BoolFlag{
			Name:  "new-baseline",
			Usage: "accept the machine's present state as its clean baseline, for example after taking a new snapshot",
		},
		&cli.StringFlag{
			Name: "key-from",
			Usage: "with --new-baseline and no other flag, also accept the machine's earlier key that " +
				"tried to connect from `ADDRESS`",
		},
		&cli.BoolFlag{Name: "force", Usage: "go ahead even if a reset could then destroy the machine's open workspaces"},
		console.JSONFlag(),
	}
	return &cli.Command{
		Name:      "setup",
		Usage:     "choose how and when a machine is reset, and check that it can be",
		ArgsUsage: "MACHINE",
		Description: "The driver says how the machine is reset. With qemu, playpen-serve runs a pool of local VMs and " +
			"replaces them, and MACHINE is a new name for that pool. With proxmox, a guest is rolled back to a snapshot. " +
			"With netboot, a wired computer boots a rescue system over the LAN, which restores its disk. With command, a " +
			"program of yours does it, and with manual, you do.\n\n" +
			"The reset policy says when. With --when manual, the machine is reset only when you ask. With dirty, it is " +
			"reset after an unconfined or a lost run. With idle, it is also reset once it has been used and has nothing " +
			"more to do. With every-run, it is reset after each run.\n\n" +
			"When you run setup again, it keeps the reset policy, the durations, and the flags of qemu, netboot and " +
			"manual that you leave out. With only --new-baseline or --fenced, it keeps the driver too.\n\n" +
			"  playpen-reimage build clean\n" +
			"  playpen-reimage setup --driver qemu --image clean --when every-run vm\n" +
			"  playpen-reimage setup --driver netboot --image clean --quick --when dirty laptop",
		Flags:  append(flags, drivers.Flags()...),
		Action: withPlans(setup),
	}
}

func setup(c *cli.Context, plans resets.Plans, name string) error {
	change := resets.Change{Flags: driver.Flags{}, NewBaseline: c.Bool("new-baseline"), Force: c.Bool("force")}
	for _, flag := range c.LocalFlagNames() {
		if !slices.Contains([]string{"new-baseline", "force", "json"}, flag) {
			change.Flags[flag] = c.Value(flag)
		}
	}
	if c.IsSet("key-from") {
		if !change.NewBaseline || len(change.Flags) > 1 {
			return console.Usage(c, "--key-from goes with --new-baseline, and with no other flag")
		}
		stored, err := plans.AcceptKey(c.Context, name, c.String("key-from"))
		if err != nil {
			return err
		}
		return console.Report(c, stored, "%s: accepted as it now is, with that key", stored.Machines[0])
	}
	if fenced, given := change.Flags["fenced"].(bool); given && len(change.Flags) == 1 {
		stored, err := plans.Fence(c.Context, name, fenced)
		if err == nil && change.NewBaseline {
			stored, err = plans.Accept(c.Context, name)
		}
		if err != nil {
			return err
		}
		who := map[bool]string{true: "this host", false: "the machine itself"}[fenced]
		return console.Report(c, stored, "%s: its jobs' connections are made by %s", stored.Machines[0], who)
	}
	if change.NewBaseline && len(change.Flags) == 0 {
		stored, err := plans.Accept(c.Context, name)
		if err != nil {
			return err
		}
		return console.Report(c, stored, "%s: accepted as it now is", strings.Join(stored.Machines, ", "))
	}
	stored, err := plans.Setup(c.Context, name, change)
	if errors.As(err, new(driver.UsageError)) {
		return console.Usage(c, "%v", err)
	} else if err != nil {
		return err
	}
	return console.Report(c, stored, "%s: reset by the %s driver, with the reset policy %s",
		strings.Join(stored.Machines, ", "), stored.Driver, stored.When)
}
