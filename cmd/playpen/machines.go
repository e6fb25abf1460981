package main

import (
	"cmp"
	"errors"
	"strconv"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/fleet"
	"playpen/internal/operator/socket"
	"playpen/internal/operator/terminal"
)

func machinesCommand() *cli.Command {
	return &cli.Command{
		Name:      "machines",
		Usage:     "list the machines, or show one in detail",
		ArgsUsage: "[MACHINE]",
		Description: "A machine is idle, busy, offline, resetting or quarantined. A quarantined machine gets no " +
			"jobs, because its reset has failed.\n\n" +
			"The version, system, load, memory, disk and battery are what the machine itself reports, so one that has " +
			"been taken over can lie about them.\n\n" +
			"  playpen machines\n" +
			"  playpen machines laptop --json",
		Flags: withJSON(toggle("readers", "list the readers instead: the SSH keys that `playpen invite --key` admitted")),
		Action: withSetUpHost(0, 1, func(c *cli.Context, s terminal.Session, names []string) error {
			if c.Bool("readers") {
				return listReaders(c, s)
			}
			status, err := s.Client.Socket.Status(c.Context)
			down := errors.Is(err, socket.ErrDown) || status.OnDemand
			if err != nil && !down {
				return err
			}
			if down {
				defer s.Say("%v", socket.ErrDown)
			}
			if len(names) > 0 {
				return showMachine(c, s, names[0])
			}
			machines, err := fleet.Machines(s.Client, status)
			if err != nil {
				return err
			}
			return console.List(c, machines, "no machine has joined; add one with `playpen invite NAME`",
				"NAME\tSTATE\tDRIVER\tRESET\tRUNS\tNETWORK\tSEEN\tDOING\tNOTE", func(m fleet.Machine) []string {
					return []string{
						m.Name, string(m.State), m.Driver, string(m.When), strconv.Itoa(m.Runs), m.Network(),
						m.Seen(), cmp.Or(m.Doing, "-"), m.Note(),
					}
				})
		}),
	}
}

func showMachine(c *cli.Context, s terminal.Session, name string) error {
	m, err := fleet.Find(c.Context, s.Client, name)
	switch {
	case err != nil:
		return err
	case s.AsJSON:
		return s.JSON(m)
	}
	return s.Table(m.Rows())
}

func listReaders(c *cli.Context, s terminal.Session) error {
	readers, err := fleet.Readers(s.Client)
	if err != nil {
		return err
	}
	return console.List(c, readers, "there are none; admit one with `playpen invite --key FILE.pub NAME`",
		"NAME\tADMITTED\tKEY", func(m fleet.Member) []string { return []string{m.Name, terminal.Clock(m.Joined), m.Key} })
}
