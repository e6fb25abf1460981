package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/api"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
)

func resetCommand() *cli.Command {
	return &cli.Command{
		Name:      "reset",
		Usage:     "reset a machine or a pool, and wait until its runner is back",
		ArgsUsage: "MACHINE",
		Description: "Its runs finish first, and new ones queue. The reset goes on if this is interrupted.\n\n" +
			"Example:\n  playpen-reimage reset laptop",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "force", Usage: "stop its runs, and destroy its open workspaces"},
			&cli.BoolFlag{Name: "done", Usage: "say that you have restored it by hand"},
			&cli.BoolFlag{Name: "cancel", Usage: "call off a reset that has not yet touched the machine"},
			console.JSONFlag(),
		},
		Action: withLedger(reset),
	}
}

// withLedger makes the action of a verb that takes the name of a machine.
func withLedger(action func(*cli.Context, home.Host, *ledger.Ledger, string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		args, err := console.Args(c, 1, 1)
		if err != nil {
			return err
		}
		host, err := home.OpenHost()
		if err != nil {
			return err
		}
		l, err := ledger.OpenIn(host)
		if err != nil {
			return err
		}
		defer l.Close()
		return action(c, host, l, args[0])
	}
}

func reset(c *cli.Context, host home.Host, l *ledger.Ledger, name string) error {
	plans, err := plansOf(l, name)
	if err != nil {
		return err
	}
	socket := api.Socket(host.Socket())
	order := job.ResetOrder{Force: c.Bool("force"), Done: c.Bool("done"), Cancel: c.Bool("cancel")}
	if order.Cancel && (order.Force || order.Done) {
		return console.Usage(c, "--cancel goes with neither --force nor --done")
	}
	var all errgroup.Group
	for _, plan := range plans {
		all.Go(func() error {
			return socket.Reset(c.Context, plan.Machine, order, func(stage job.ResetStage) {
				if stage != job.ByHand {
					console.Say(c, "%s is %s", plan.Machine, stage)
				} else if !order.Done {
					go askForHands(c, socket, plan.Machine)
				}
			})
		})
	}
	if err := all.Wait(); err != nil {
		return err
	}
	if order.Cancel {
		return console.Report(c, map[string]string{"name": name}, "the reset of %s is called off", name)
	}
	wear, err := l.Wear()
	if err != nil {
		return err
	}
	to := wear[plans[0].Machine].ResetTo
	return console.Report(c, map[string]string{"name": name, "reset_to": to}, "%s is back, reset to %s", name, to)
}

func plansOf(l *ledger.Ledger, name string) ([]ledger.Plan, error) {
	plans, err := l.PlansFor(name)
	if errors.Is(err, ledger.ErrNotFound) {
		err = fmt.Errorf("no machine named %q has joined; see `playpen machines`, or add it with `playpen invite NAME`", name)
	}
	return plans, err
}

const byHand = `%[1]s takes no more work. To put it back:
  1. Hold its power button until it is off.
  2. Plug in its rescue stick, switch it on, and pick the stick in the firmware's boot menu.
     (To make one: playpen-reimage rescue --for %[1]s stick.img)
  3. Restore its image there, pull the stick out, and start it from its disk.
Then press Enter here, or later run: playpen-reimage reset --done %[1]s
`

// askForHands passes on the operator's word. The machine's own would prove nothing.
func askForHands(c *cli.Context, socket api.Socket, machine string) {
	fmt.Fprintf(c.App.ErrWriter, byHand, machine)
	if _, err := bufio.NewReader(io.LimitReader(c.App.Reader, 256)).ReadString('\n'); err == nil {
		// The call that is already waiting reports how it ends.
		_ = socket.Reset(c.Context, machine, job.ResetOrder{Done: true}, func(job.ResetStage) {})
	}
}
