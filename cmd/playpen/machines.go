package main

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/crypto/ssh"

	"playpen/internal/cli/console"
	"playpen/internal/host/api"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

type member struct {
	Name   string    `json:"name"`
	Key    string    `json:"key,omitempty"`
	Joined time.Time `json:"joined,omitzero"`
}

type machine struct {
	member
	State  job.MachineState `json:"state"`
	Driver string           `json:"driver"`
	When   job.Policy       `json:"when"`
	// Runs and Dirty are since the last reset.
	Runs  int  `json:"runs"`
	Dirty bool `json:"dirty"`
	// NamedOnly says that it has run an unconfined job, and so gets only jobs that name it.
	NamedOnly bool   `json:"named_only"`
	ResetTo   string `json:"reset_to,omitempty"`
	Error     string `json:"error,omitempty"`
}

func (m machine) note() string {
	switch {
	case m.Error != "":
		return m.Error
	case m.NamedOnly:
		return "dirty: it ran an unconfined job, and takes only jobs that name it"
	case m.Dirty:
		return "dirty"
	}
	return ""
}

func machinesCommand() *cli.Command {
	return &cli.Command{
		Name:        "machines",
		Usage:       "list the machines, and how each is reset",
		Description: "  playpen machines --json",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "readers", Usage: "list the keys admitted with invite --key instead"}, console.JSONFlag()},
		Action: withHost(0, 0, func(c *cli.Context, o operator, _ []string) error {
			l, err := o.Ledger()
			if err != nil {
				return err
			}
			members, err := membersOf(l, c.Bool("readers"))
			if err != nil {
				return err
			}
			if c.Bool("readers") {
				return console.List(c, members, "there are none; admit one with `playpen invite --key FILE.pub NAME`", "NAME\tADMITTED\tKEY",
					func(m member) []string { return []string{m.Name, terminal.Clock(m.Joined), m.Key} })
			}
			status, err := o.Socket.Status(c.Context)
			if errors.Is(err, api.ErrDown) || status.OnDemand {
				defer console.Say(c, "%v", api.ErrDown)
			} else if err != nil {
				return err
			}
			machines, err := machinesOf(l, members, status)
			if err != nil {
				return err
			}
			return console.List(c, machines, "no machine has joined; add one with `playpen invite NAME`", "NAME\tSTATE\tDRIVER\tRESET\tRUNS\tNOTE", func(m machine) []string {
				return []string{m.Name, string(m.State), m.Driver, string(m.When), strconv.Itoa(m.Runs), m.note()}
			})
		}),
	}
}

func membersOf(l *ledger.Ledger, readers bool) (members []member, _ error) {
	all, err := l.Members()
	for _, m := range all {
		if key, err := ssh.ParsePublicKey(m.Key); err == nil && m.Reader == readers {
			members = append(members, member{m.Name, ssh.FingerprintSHA256(key), m.Joined})
		}
	}
	return members, err
}

// machinesOf lists the members, and the local VMs, which between resets have no key.
func machinesOf(l *ledger.Ledger, members []member, status api.Status) (machines []machine, _ error) {
	stored, planErr := l.Plans()
	wear, wearErr := l.Wear()
	plans, known := map[string]ledger.Plan{}, map[string]member{}
	for _, m := range members {
		if m.Name != job.LocalMachine || status.Machines[m.Name] != "" {
			plans[m.Name], known[m.Name] = ledger.DefaultPlan(m.Name), m
		}
	}
	for _, p := range stored {
		plans[p.Machine] = p
	}
	for _, name := range slices.Sorted(maps.Keys(plans)) {
		plan := plans[name]
		w := wear[name].Under(plan)
		m := machine{
			member: known[name], State: cmp.Or(status.Machines[name], job.Offline), Driver: plan.Driver, When: plan.When,
			Runs: w.Runs, Dirty: w.Dirty, NamedOnly: !w.TakenOver.IsZero(), ResetTo: w.ResetTo, Error: w.Failure,
		}
		if m.Name = name; w.Failure != "" && m.State == job.Offline {
			m.State = job.Quarantined
		}
		machines = append(machines, m)
	}
	return machines, errors.Join(planErr, wearErr)
}
