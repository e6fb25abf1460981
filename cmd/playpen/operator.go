package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

// withSession makes the action of a verb that takes least to most arguments. The host need not be set up.
func withSession(least, most int, action func(*cli.Context, terminal.Session, []string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		args, err := console.Args(c, least, most)
		if err != nil {
			return err
		}
		h, err := home.FindHost()
		if err != nil {
			return err
		}
		return action(c, terminal.Session{Printer: console.For(c), Client: client.New(h)}, args)
	}
}

// withSetUpHost is withSession for a verb that needs `playpen init` to have been run.
func withSetUpHost(least, most int, action func(*cli.Context, terminal.Session, []string) error) cli.ActionFunc {
	return withSession(least, most, func(c *cli.Context, s terminal.Session, args []string) error {
		if err := s.Client.Home.CheckSetUp(); err != nil {
			return err
		}
		return action(c, s, args)
	})
}

// withRun is withSession for a verb whose first argument names a run.
func withRun(most int, action func(*cli.Context, terminal.Session, job.Run) error) cli.ActionFunc {
	return withSetUpHost(1, most, func(c *cli.Context, s terminal.Session, args []string) error {
		run, err := s.Client.Find(args[0])
		if err != nil {
			return err
		}
		return action(c, s, run)
	})
}
