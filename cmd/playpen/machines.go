package main

import (
	"cmp"
	"errors"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/crypto/ssh"

	"playpen/internal/api"
	"playpen/internal/console"
	"playpen/internal/job"
)

type member struct {
	Name   string           `json:"name"`
	State  job.MachineState `json:"state,omitempty"`
	Key    string           `json:"key"`
	Joined time.Time        `json:"joined"`
}

func machinesCommand() *cli.Command {
	return &cli.Command{
		Name:        "machines",
		Usage:       "list the machines that have joined",
		Description: "  playpen machines --json",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "readers", Usage: "list the keys admitted with `invite --key` instead"}, console.JSONFlag()},
		Action: withHost(0, 0, func(c *cli.Context, o operator, _ []string) error {
			l, err := o.Ledger()
			if err != nil {
				return err
			}
			all, err := l.Members()
			if err != nil {
				return err
			}
			status, err := o.Socket.Status(c.Context)
			if err != nil && !errors.Is(err, api.ErrDown) {
				return err
			}
			if (err != nil || status.OnDemand) && !c.Bool("readers") {
				defer console.Say(c, "%v", api.ErrDown)
			}
			var members []member
			for _, m := range all {
				state := status.Machines[m.Name]
				if m.Reader != c.Bool("readers") || m.Name == job.LocalMachine && state == "" {
					continue
				}
				key, err := ssh.ParsePublicKey(m.Key)
				if err != nil {
					return err
				}
				if !m.Reader {
					state = cmp.Or(state, job.Offline)
				}
				members = append(members, member{m.Name, state, ssh.FingerprintSHA256(key), m.Joined})
			}
			return console.List(c, members, "none has joined; add one with `playpen invite NAME`", "NAME\tSTATE\tJOINED\tKEY", func(m member) []string {
				return []string{m.Name, cmp.Or(string(m.State), "reader"), clock(m.Joined), m.Key}
			})
		}),
	}
}
