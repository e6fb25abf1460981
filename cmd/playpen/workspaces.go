package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/fleet"
	"playpen/internal/operator/terminal"
)

func workspacesCommand() *cli.Command {
	return &cli.Command{
		Name:        "workspaces",
		Usage:       "list the workspaces, with the commands that run in the live ones, or remove one",
		Description: "  playpen workspaces\n  playpen workspaces remove chat",
		Flags:       withJSON(),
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
			Name:        "remove",
			Usage:       "destroy a workspace with its files and packages, and stop its runs",
			ArgsUsage:   "NAME",
			Description: "  playpen workspaces remove chat",
			Flags:       withJSON(),
			Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
				if err := s.Client.RemoveWorkspace(c.Context, args[0]); err != nil {
					return err
				}
				return s.Report(map[string]string{"name": args[0]}, "the workspace %s is removed", args[0])
			}),
		}},
	}
}
