package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/api"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/command"
)

// A driver is one way to reset a machine.
type driver struct {
	flags []cli.Flag
	// check tries the flags out, and returns the settings to store.
	check func(*cli.Context, home.Host, ledger.Plan) (any, error)
}

func setupCommand() *cli.Command {
	drivers := map[string]driver{
		"qemu": qemuDriver(), "proxmox": proxmoxDriver(),
		"command": {
			[]cli.Flag{&cli.StringFlag{Name: "command", Category: "command", Usage: "a `PROGRAM` that resets the machine named by its argument"}},
			func(c *cli.Context, _ home.Host, _ ledger.Plan) (any, error) {
				if err := require(c, "command"); err != nil {
					return nil, err
				}
				return command.Find(c.String("command"))
			},
		},
		ledger.ManualDriver: {check: func(*cli.Context, home.Host, ledger.Plan) (any, error) { return struct{}{}, nil }},
	}
	flags := []cli.Flag{
		&cli.StringFlag{Name: "driver", Usage: "`D` is qemu, proxmox, command or manual"},
		&cli.StringFlag{Name: "when", DefaultText: "manual", Usage: "`W` is manual, dirty (after an unconfined or lost run), idle or every-run"},
		&cli.StringFlag{Name: "idle-after", Usage: "with --when idle, reset after `D` with nothing to do", DefaultText: "10s"},
		&cli.StringFlag{Name: "drain", Usage: "results may hold up a reset for `D` once their job has ended", DefaultText: "10m"},
		&cli.StringFlag{Name: "timeout", Usage: "the driver has `D`, and so has the runner to return", DefaultText: "10m"},
		&cli.BoolFlag{Name: "new-baseline", Usage: "accept the machine as it now is, with all its runs so far"},
		&cli.BoolFlag{Name: "force", Usage: "go ahead though the machine has open workspaces"},
		console.JSONFlag(),
	}
	for _, name := range slices.Sorted(maps.Keys(drivers)) {
		flags = append(flags, drivers[name].flags...)
	}
	return &cli.Command{
		Name:      "setup",
		Usage:     "say how and when a machine is reset, and check it",
		ArgsUsage: "MACHINE",
		Description: "With qemu, MACHINE is a new name: playpen-serve runs the VMs.\n" +
			"Run again, it keeps the policy, the times and the qemu flags that you do not name.\n" +
			"With --new-baseline and no other flag, it keeps the driver too.\n\n" +
			"Example:\n  playpen-reimage build clean\n  playpen-reimage setup --driver qemu --image clean --when every-run vm",
		Flags: flags,
		Action: withLedger(func(c *cli.Context, host home.Host, l *ledger.Ledger, name string) error {
			if c.Bool("new-baseline") && !changesPlan(c) {
				return accept(c, host, l, name)
			}
			plan := ledger.DefaultPlan(name)
			if old, err := l.PlansFor(name); err == nil {
				plan = old[0]
			}
			plan.Machine = name
			plan, err := readPlan(c, drivers, plan)
			if err != nil {
				return err
			}
			return setup(c, host, l, plan, drivers[plan.Driver])
		}),
	}
}

// changesPlan reports whether a flag is set that says how or when the machine is reset.
func changesPlan(c *cli.Context) bool {
	return slices.ContainsFunc(c.LocalFlagNames(), func(flag string) bool {
		return !slices.Contains([]string{"new-baseline", "force", "json"}, flag)
	})
}

// accept gives a machine or a pool a new baseline, and leaves the rest of its plan alone.
func accept(c *cli.Context, host home.Host, l *ledger.Ledger, name string) error {
	plans, err := plansOf(l, name)
	if err != nil {
		return err
	}
	var names []string
	var records []ledger.Record
	for _, plan := range plans {
		if plan, err = l.Accept(plan, time.Now()); err != nil {
			return err
		}
		names, records = append(names, plan.Machine), append(records, plan)
	}
	if err := l.Save(records...); err != nil {
		return err
	}
	if err := putInForce(c, host); err != nil {
		return err
	}
	return console.Report(c, map[string]any{"machines": names, "driver": plans[0].Driver, "when": plans[0].When},
		"%s: accepted as it now is", strings.Join(names, ", "))
}

// putInForce tells a running playpen-serve that the plans have changed.
func putInForce(c *cli.Context, host home.Host) error {
	socket := api.Socket(host.Socket())
	status, err := socket.Status(c.Context)
	if errors.Is(err, api.ErrDown) || status.OnDemand {
		console.Say(c, "this takes effect when you start `playpen-serve`")
		return nil
	}
	if err := socket.Prune(c.Context); err != nil {
		return fmt.Errorf("the plan is stored, but not yet in force: %w", err)
	}
	return nil
}

func require(c *cli.Context, flags ...string) error {
	for _, flag := range flags {
		if !c.IsSet(flag) {
			return console.Usage(c, "--%s is missing", flag)
		}
	}
	return nil
}

// readPlan applies the flags to the plan that the machine has.
func readPlan(c *cli.Context, drivers map[string]driver, plan ledger.Plan) (_ ledger.Plan, err error) {
	if driver := strings.ToLower(c.String("driver")); driver != plan.Driver {
		plan.Driver, plan.Settings, plan.Baseline = driver, nil, time.Time{}
	}
	if c.IsSet("when") {
		plan.When = job.Policy(strings.ToLower(c.String("when")))
	}
	if c.IsSet("idle-after") && plan.When != job.WhenIdle {
		return plan, console.Usage(c, "--idle-after needs --when idle")
	}
	if _, ok := drivers[plan.Driver]; !ok {
		return plan, console.Usage(c, "--driver must be qemu, proxmox, command or manual")
	}
	if !slices.Contains([]job.Policy{job.WhenAsked, job.WhenDirty, job.WhenIdle, job.WhenEveryRun}, plan.When) {
		return plan, console.Usage(c, "--when must be manual, dirty, idle or every-run")
	}
	for other, d := range drivers {
		for _, flag := range d.flags {
			if name := flag.Names()[0]; other != plan.Driver && c.IsSet(name) {
				return plan, console.Usage(c, "--%s belongs to the %s driver", name, other)
			}
		}
	}
	for flag, value := range map[string]*time.Duration{"idle-after": &plan.IdleAfter, "drain": &plan.Drain, "timeout": &plan.Timeout} {
		if c.IsSet(flag) {
			if *value, err = text.ParseDuration(c.String(flag)); err != nil {
				return plan, fmt.Errorf("--%s: %w", flag, err)
			}
		}
	}
	if min(plan.Drain, plan.Timeout) < time.Second {
		return plan, console.Usage(c, "--drain and --timeout must be a second or more")
	}
	return plan, nil
}

func setup(c *cli.Context, host home.Host, l *ledger.Ledger, plan ledger.Plan, d driver) error {
	names, records, err := machinesFor(c, l, &plan)
	if err != nil {
		return err
	}
	if err := spareWorkspaces(c, l, plan); err != nil {
		return err
	}
	settings, err := d.check(c, host, plan)
	if err != nil {
		return err
	}
	if plan.Settings, err = json.Marshal(settings); err != nil {
		return err
	}
	plan.Made = time.Now()
	for _, plan.Machine = range names {
		setBaseline := l.GuessBaseline
		if c.Bool("new-baseline") {
			setBaseline = l.Accept
		}
		record, err := setBaseline(plan, plan.Made)
		if err != nil {
			return err
		}
		records = append(records, record)
	}
	if err := l.Save(records...); err != nil {
		return err
	}
	if err := putInForce(c, host); err != nil {
		return err
	}
	return console.Report(c, map[string]any{"machines": names, "driver": plan.Driver, "when": plan.When},
		"%s: reset by the %s driver, policy %s", strings.Join(names, ", "), plan.Driver, plan.When)
}

// spareWorkspaces refuses a plan that could set off a reset under an open workspace.
func spareWorkspaces(c *cli.Context, l *ledger.Ledger, plan ledger.Plan) error {
	if c.Bool("force") || plan.When == job.WhenAsked && plan.Pool == "" {
		return nil
	}
	old, _ := l.PlansFor(plan.Machine)
	workspaces, err := l.Workspaces()
	for _, w := range workspaces {
		if w.Runs > 0 && w.Destroyed == "" && slices.ContainsFunc(old, func(p ledger.Plan) bool { return p.Machine == w.Machine }) {
			return fmt.Errorf("this may reset %s, and destroy the open workspace %s; remove it, or add --force", w.Machine, w.Name)
		}
	}
	return err
}

// machinesFor returns the machines that plan is for, and the retirement of any that it leaves over.
func machinesFor(c *cli.Context, l *ledger.Ledger, plan *ledger.Plan) (names []string, retired []ledger.Record, _ error) {
	if plan.Driver == "qemu" {
		return poolFor(c, l, plan)
	}
	old, err := plansOf(l, plan.Machine)
	if err != nil {
		return nil, nil, err
	}
	if old[0].Pool != "" {
		return nil, nil, fmt.Errorf("%s is a local VM, which only the qemu driver resets; remove it with `playpen revoke %s`", plan.Machine, old[0].Pool)
	}
	return []string{old[0].Machine}, nil, nil
}
