package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/resets"
	"playpen/internal/protocol/job"
)

func resetCommand() *cli.Command {
	return &cli.Command{
		Name:      "reset",
		Usage:     "reset a machine or a pool now, and wait until it is back",
		ArgsUsage: "MACHINE",
		Description: "The machine's runs finish first, and new ones wait. A reset destroys the machine's " +
			"workspaces, so it needs --force if any is open. If you interrupt this command, the reset goes on. A " +
			"successful reset also ends a quarantine.\n\n" +
			"  playpen-reimage reset laptop",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "force", Usage: "cancel the machine's runs, and go ahead even if it has open workspaces"},
			&cli.BoolFlag{Name: "done", Usage: "tell the host that you have restored the machine by hand"},
			&cli.BoolFlag{Name: "cancel", Usage: "cancel a reset that has not yet changed the machine"},
			console.JSONFlag(),
		},
		Action: withPlans(reset),
	}
}

// withPlans makes the action of a verb that takes the name of a machine.
func withPlans(action func(*cli.Context, resets.Plans, string) error) cli.ActionFunc {
	return withHost(1, 1, func(c *cli.Context, host *client.Client) error {
		plans, err := resets.Open(host, console.For(c))
		if err != nil {
			return err
		}
		return action(c, plans, c.Args().First())
	})
}

func reset(c *cli.Context, plans resets.Plans, name string) error {
	order := job.ResetOrder{Force: c.Bool("force"), Done: c.Bool("done"), Cancel: c.Bool("cancel")}
	if order.Cancel && (order.Force || order.Done) {
		return console.Usage(c, "--cancel goes with neither --force nor --done")
	}
	to, err := plans.Reset(c.Context, name, order, c.App.Reader)
	if err != nil {
		return err
	}
	if order.Cancel {
		return console.Report(c, map[string]string{"name": name}, "the reset of %s is called off", name)
	}
	return console.Report(c, map[string]string{"name": name, "reset_to": to}, "%s is back, reset to %s", name, to)
}
