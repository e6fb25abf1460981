package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/packages/wheels"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// choosePlatform returns what to fetch wheels for. A set keeps the platform that it began with.
func choosePlatform(c *cli.Context, o operator, set wheels.Set) (p job.Platform, err error) {
	switch {
	case c.IsSet("platform"):
		p, err = job.ParsePlatform(c.String("platform"))
	case set.Name != "" && !c.IsSet("for") && !c.IsSet("container"):
		return set.Platform, nil
	default:
		if p, err = askPlatform(c, o); err != nil {
			return p, fmt.Errorf("cannot learn which Python to fetch for (name it with --platform to ask no machine): %w", err)
		}
	}
	if was := set.Platform; err == nil && set.Name != "" && (p.Minor() != was.Minor() || p.Arch != was.Arch || p.Libc != was.Libc) {
		err = fmt.Errorf("the set %s is for %s, and not for %s; choose another --name, or remove it with `playpen wheels remove %[1]s`", set.Name, was, p)
	}
	return p, err
}

// askPlatform runs a job that says which Python it has.
func askPlatform(c *cli.Context, o operator) (none job.Platform, _ error) {
	machine, err := o.machineToAsk(c)
	if err != nil {
		return none, err
	}
	r := client.Request{
		Input:  client.Input{Target: "-", Stdin: strings.NewReader(wheels.Probe), Lang: "python"},
		Policy: client.Policy{On: machine, Timeout: "1m", Wheels: job.NoWheels, Container: c.String("container")},
	}
	d, err := o.Prepare(c.Context, r)
	if err != nil {
		return none, err
	}
	defer d.Close()
	f, err := o.Submit(c.Context, d, console.For(c).Note)
	if err != nil {
		return none, err
	}
	f.OnHoldUp(console.For(c).Note)
	result := f.Attend(c.Context)
	if result.Err != nil {
		return none, result.Err
	}
	report := result.Report()
	if report.State != job.Succeeded {
		return none, errors.New(text.Clip(cmp.Or(report.Error, strings.TrimSpace(report.Stderr)), 400))
	}
	return job.ParsePlatform(report.Stdout)
}

// machineToAsk returns "" for any.
func (o operator) machineToAsk(c *cli.Context) (string, error) {
	if c.IsSet("for") {
		return o.MachineNamed(c.String("for"))
	}
	l, err := o.Ledger()
	if err != nil {
		return "", err
	}
	members, err := l.Members()
	if err != nil {
		return "", err
	}
	plans, err := l.Plans()
	if err != nil {
		return "", err
	}
	isMachine := func(m ledger.Member) bool { return !m.Reader && m.Name != job.LocalMachine }
	hasMachine := slices.ContainsFunc(members, isMachine)
	// The machines of a pool are not members while they are being reset.
	hasPool := slices.ContainsFunc(plans, func(p ledger.Plan) bool { return p.Pool != "" })
	if hasMachine || hasPool {
		return "", nil
	}
	return job.LocalMachine, nil
}
