package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/fleet"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/text"
)

func revokeCommand() *cli.Command {
	return &cli.Command{
		Name:      "revoke",
		Usage:     "remove a machine, a pool, a reader or an invitation",
		ArgsUsage: "NAME",
		Description: "Its keys stop working at once. A machine's unfinished runs are lost and its workspaces are " +
			"destroyed, but its finished runs are kept. On a terminal, it lists what will be lost and asks first.\n\n" +
			"  playpen revoke laptop",
		Flags: withJSON(console.YesFlag()),
		Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			r, err := fleet.PlanRevocation(s.Client, args[0])
			if err != nil {
				return err
			}
			if console.ShouldAsk(c) && len(r.Losses) > 0 {
				s.Say("about to revoke %s, which permanently ends:", args[0])
				for _, loss := range r.Losses {
					fmt.Fprintf(s.Stderr, "  %s\n", text.Line(loss))
				}
				if err := console.Confirm(c, "nothing was revoked"); err != nil {
					return err
				}
			}
			if err := s.Client.Apply(c.Context, r.Change); err != nil {
				return err
			}
			return s.Report(map[string]string{"name": args[0]}, "%s is revoked", args[0])
		}),
	}
}
