//go:build linux

package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/runner"
	"playpen/internal/machine/upgrade"
)

// wait takes jobs until it is told to stop.
func wait(c *cli.Context) error {
	if c.IsSet("local-to") {
		return runner.ServeLocal(c.Context, c.App.Reader, c.String("local-to"), console.Logger(c))
	}
	if c.Bool("guest") {
		if err := runner.JoinAsGuest(c.Context, console.Logger(c)); err != nil {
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
	if c.Bool(upgrade.TrialFlag) {
		if err := runner.TryOut(c.Context, o); err != nil {
			return err
		}
		return console.Print(c, upgrade.TrialPassed)
	}
	if err := runner.HandOver(c.Context, o.Dir); err != nil {
		o.Logf("cannot start the upgraded runner: %v", err)
	}
	if err = runner.Serve(c.Context, o); errors.Is(err, runner.ErrRestart) {
		return runner.Restart(c.Context, o.Dir)
	}
	return err
}
