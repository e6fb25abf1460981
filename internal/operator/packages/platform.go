package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/packages/wheels"
	"playpen/internal/protocol/job"
)

// A Target says which Python to fetch wheels for. With none of its fields set, any machine is asked.
type Target struct {
	// Platform spells it out. Otherwise the Machine is asked, in the Container if one is named.
	Platform, Machine, Container string
}

// choosePlatform returns what to fetch wheels for. A set keeps the platform that it began with.
func (s Store) choosePlatform(ctx context.Context, target Target, set wheels.Set) (p job.Platform, err error) {
	exists, was := set.Name != "", set.Platform
	switch {
	case exists && target == Target{}:
		return was, nil
	case target.Platform != "":
		p, err = job.ParsePlatform(target.Platform)
	default:
		if p, err = s.askPlatform(ctx, target); err != nil {
			err = fmt.Errorf("cannot learn which Python to fetch for (name it with --platform to ask no machine): %w", err)
		}
	}
	fits := p.Minor() == was.Minor() && p.Arch == was.Arch && p.Libc == was.Libc
	if err == nil && exists && !fits {
		err = fmt.Errorf("the set %s is for %s, and not for %s; choose another --name, "+
			"or fetch all of it for that Python with `playpen wheels refetch %[1]s`", set.Name, was, p)
	}
	return p, err
}

// askPlatform runs a job that says which Python it has.
func (s Store) askPlatform(ctx context.Context, target Target) (none job.Platform, err error) {
	machine := target.Machine
	if machine == "" {
		if machine, err = s.anyMachine(); err != nil {
			return none, err
		}
	}
	r := client.Request{
		Input:  client.Input{Target: "-", Stdin: strings.NewReader(wheels.Probe), Lang: "python"},
		Policy: client.Policy{On: machine, Timeout: "1m", Wheels: job.NoWheels, Container: target.Container},
	}
	report, err := s.Client.Probe(ctx, r, func(line string) { s.Say("%s", line) })
	if err != nil {
		return none, err
	}
	return job.ParsePlatform(report.Stdout)
}

// anyMachine returns "", which stands for any machine, or this computer's name if the host has no other.
func (s Store) anyMachine() (string, error) {
	l, err := s.Client.Ledger()
	if err != nil {
		return "", err
	}
	members, err := l.Members.All()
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
