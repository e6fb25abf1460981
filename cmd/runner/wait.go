//go:build linux

package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/runner"
)

// wait takes jobs until it is told to stop.
func wait(c *cli.Context) error {
	if c.IsSet("local-to") {
		return runner.ServeLocal(c.Context, c.App.Reader, c.String("local-to"), console.Logger(c))
	}
	if c.Bool("guest") {
		if err := runner.JoinAsGuest(c.Context); err != nil {
			return err
		}
	}
	o, err := runner.LoadOptions(hostAddress(c), console.Logger(c))
	if err != nil {
		return err
	}
	if c.IsSet("jobs") {
		o.Jobs = c.Int("jobs")
	}
	if c.IsSet("allow-unconfined") {
		o.Unconfined = c.Bool("allow-unconfined")
	}
	if err = runner.Serve(c.Context, o); errors.Is(err, runner.ErrRestart) && c.Err() == nil {
		return runner.Restart()
	}
	return err
}
