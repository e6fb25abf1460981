package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/client/wheels"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/internal/ledger"
	"playpen/internal/text"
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
	p, err := client.NewPack(c.Context, client.Input{Target: "-", Stdin: strings.NewReader(wheels.Probe), Lang: "python", Timeout: time.Minute})
	if err != nil {
		return none, err
	}
	if p.Program.Container = c.String("container"); c.IsSet("container") {
		if err := pin[job.Container](c, o, p, &p.Program.Container); err != nil {
			return none, err
		}
	}
	machine, err := o.machineToAsk(c)
	if err == nil && machine == job.LocalMachine {
		err = o.prepareLocal()
	}
	if err != nil {
		return none, err
	}
	signer, err := o.home.Signer(home.SigningKey)
	if err != nil {
		return none, err
	}
	place := job.Place{Machine: machine}
	if machine != "" && machine != job.LocalMachine { // It may be a pool, and a job is signed for one of its machines.
		if place, err = o.Place(c.Context, job.Need{On: machine, Wait: defaultWait}); err != nil {
			return none, err
		}
	}
	j := p.Job(place)
	if err := o.Submit(c.Context, signer, p, j, defaultWait); err != nil {
		return none, err
	}
	var stdout, stderr client.Excerpt
	f, done := newFollower(c, o, j.ID)
	defer done()
	f.Logs = [...]io.Writer{&stdout, &stderr}
	run, err := f.Wait(c.Context)
	if c.Context.Err() != nil {
		_, _ = cancelAndWait(context.WithoutCancel(c.Context), f)
	}
	if err != nil {
		return none, err
	} else if run.State != job.Succeeded {
		return none, fmt.Errorf("%s", text.Clip(cmp.Or(run.Outcome.Error, strings.TrimSpace(stderr.String())), 400))
	}
	return job.ParsePlatform(stdout.String())
}

// machineToAsk returns "" for any.
func (o operator) machineToAsk(c *cli.Context) (string, error) {
	if strings.EqualFold(c.String("for"), job.LocalMachine) {
		return job.LocalMachine, nil
	} else if c.IsSet("for") {
		return o.machineNamed(c.String("for"))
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
