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
		&cli.StringFlag{Name: "driver", Usage: "`D` is " + drivers.Names()},
		&cli.StringFlag{
			Name: "when", DefaultText: "manual",
			Usage: "`W` is manual, dirty (after an unconfined or lost run), idle or every-run",
		},
		&cli.StringFlag{
			Name: "idle-after", Usage: "with --when idle, reset after `D` with nothing to do", DefaultText: "10s",
		},
		&cli.StringFlag{
			Name: "drain", Usage: "results may hold up a reset for `D` once their job has ended", DefaultText: "10m",
		},
		&cli.StringFlag{Name: "timeout", Usage: "the driver has `D`, and so has the runner to return", DefaultText: "10m"},
		&cli.BoolFlag{Name: "fenced", Usage: "it can reach only this host, which therefore makes its jobs' connections"},
		&cli.BoolFlag{Name: "new-baseline", Usage: "accept the machine as it now is, with all its runs so far"},
		&cli.StringFlag{
			Name: "key-from", Usage: "with --new-baseline alone, also let in the earlier key that came from `ADDRESS`",
		},
		&cli.BoolFlag{Name: "force", Usage: "go ahead though the machine has open workspaces"},
		console.JSONFlag(),
	}
	return &cli.Command{
		Name:      "setup",
		Usage:     "say how and when a machine is reset, and check it",
		ArgsUsage: "MACHINE",
		Description: "With qemu, MACHINE is a new name: playpen-serve runs the VMs.\n" +
			"Run again, it keeps the policy, the times, and the flags of qemu, netboot and manual\n" +
			"that you do not name.\n" +
			"With --new-baseline or --fenced and no other flag, it keeps the driver too.\n\n" +
			"Example:\n  playpen-reimage build clean\n" +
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
	return console.Report(c, stored, "%s: reset by the %s driver, policy %s",
		strings.Join(stored.Machines, ", "), stored.Driver, stored.When)
}
