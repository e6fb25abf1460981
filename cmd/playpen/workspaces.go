package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/fleet"
	"playpen/internal/operator/terminal"
)

func workspacesCommand() *cli.Command {
	return &cli.Command{
		Name:  "workspaces",
		Usage: "list the workspaces, or remove one",
		Description: "The list shows each workspace's machine, whether it is live, and the commands that are " +
			"running in it.\n\n" +
			"`playpen start` and `playpen run --workspace` create workspaces. One is destroyed when its machine is " +
			"reset or revoked, or after it has been idle for the host's setting workspace_idle (24 hours).\n\n" +
			"  playpen workspaces\n" +
			"  playpen workspaces remove chat",
		Flags: withJSON(),
		Action: withSetUpHost(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			workspaces, err := fleet.Workspaces(s.Client)
			if err != nil {
				return err
			}
			return console.List(c, workspaces,
				"there are none; make one with `playpen start NAME` or `playpen run --workspace NAME`",
				terminal.WorkspaceColumns, terminal.WorkspaceRow)
		}),
		Subcommands: []*cli.Command{{
			Name:      "remove",
			Usage:     "delete a workspace with its files and packages, and stop its runs",
			ArgsUsage: "NAME",
			Description: "This also frees the name of a workspace that has expired or was lost in a reset.\n\n" +
				"  playpen workspaces remove chat",
			Flags: withJSON(),
			Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
				if err := s.Client.RemoveWorkspace(c.Context, args[0]); err != nil {
					return err
				}
				return s.Report(map[string]string{"name": args[0]}, "the workspace %s is removed", args[0])
			}),
		}},
	}
}
