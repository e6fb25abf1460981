package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/host/api"
	"playpen/internal/host/fleet"
	"playpen/internal/protocol/text"
)

func revokeCommand() *cli.Command {
	return &cli.Command{
		Name:        "revoke",
		Usage:       "shut out a machine, a reader or an invitation, at once",
		ArgsUsage:   "NAME",
		Description: "Its finished runs stay; those under way are lost.\n\n  playpen revoke laptop",
		Flags:       []cli.Flag{console.YesFlag(), console.JSONFlag()},
		Action: withHost(1, 1, func(c *cli.Context, o operator, args []string) error {
			f, err := o.fleet()
			if err != nil {
				return err
			}
			if console.ShouldAsk(c) {
				if err := confirmRevocation(c, f, args[0]); err != nil {
					return err
				}
			}
			if err := f.Revoke(args[0]); err != nil {
				return err
			}
			if err := o.Socket.Prune(c.Context); err != nil && !errors.Is(err, api.ErrDown) {
				return fmt.Errorf("%s cannot connect again, but may still be connected: %w", args[0], err)
			}
			return console.Report(c, map[string]string{"name": args[0]}, "%s is revoked", args[0])
		}),
	}
}

// confirmRevocation lists what would end, and asks. A name that is unknown is left for Revoke to refuse.
func confirmRevocation(c *cli.Context, f fleet.Fleet, name string) error {
	losses, err := f.Losses(name)
	if err != nil || len(losses) == 0 {
		return err
	}
	console.Say(c, "about to revoke %s, which ends for good:", name)
	for _, loss := range losses {
		fmt.Fprintf(c.App.ErrWriter, "  %s\n", text.Line(loss))
	}
	return console.Confirm(c, "nothing was revoked")
}
