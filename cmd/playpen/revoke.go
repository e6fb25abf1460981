package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/api"
	"playpen/internal/console"
)

func revokeCommand() *cli.Command {
	return &cli.Command{
		Name:        "revoke",
		Usage:       "shut out a machine, a reader or an invitation, at once",
		ArgsUsage:   "NAME",
		Description: "Its finished runs stay; those under way are lost.\n\n  playpen revoke laptop",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: withHost(1, 1, func(c *cli.Context, o operator, args []string) error {
			f, err := o.fleet()
			if err != nil {
				return err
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
