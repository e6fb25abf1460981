package main

import (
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
		Name:        "machines",
		Usage:       "list the machines, and how each is reset",
		Description: "  playpen machines --json",
		Flags:       withJSON(toggle("readers", "list the keys admitted with invite --key instead")),
		Action: withSetUpHost(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			if c.Bool("readers") {
				return listReaders(c, s)
			}
			status, err := s.Client.Socket.Status(c.Context)
			down := errors.Is(err, socket.ErrDown) || status.OnDemand
			if err != nil && !down {
				return err
			}
			machines, err := fleet.Machines(s.Client, status)
			if err != nil {
				return err
			}
			if down {
				defer s.Say("%v", socket.ErrDown)
			}
			return console.List(c, machines, "no machine has joined; add one with `playpen invite NAME`",
				"NAME\tSTATE\tDRIVER\tRESET\tRUNS\tNETWORK\tNOTE", func(m fleet.Machine) []string {
					network := "direct"
					if m.Fenced {
						network = "fenced"
					}
					return []string{m.Name, string(m.State), m.Driver, string(m.When), strconv.Itoa(m.Runs), network, m.Note()}
				})
		}),
	}
}

func listReaders(c *cli.Context, s terminal.Session) error {
	readers, err := fleet.Readers(s.Client)
	if err != nil {
		return err
	}
	return console.List(c, readers, "there are none; admit one with `playpen invite --key FILE.pub NAME`",
		"NAME\tADMITTED\tKEY", func(m fleet.Member) []string { return []string{m.Name, terminal.Clock(m.Joined), m.Key} })
}
