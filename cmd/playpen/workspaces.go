package main

import (
	"cmp"
	"strconv"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/terminal"
)

type workspace struct {
	ledger.Workspace
	State string `json:"state"`
}

func workspacesCommand() *cli.Command {
	return &cli.Command{
		Name:        "workspaces",
		Usage:       "list the workspaces that `run --workspace` made, or remove one",
		Description: "  playpen workspaces\n  playpen workspaces remove chat",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: withHost(0, 0, func(c *cli.Context, o operator, _ []string) error {
			l, err := o.Ledger()
			if err != nil {
				return err
			}
			records, err := l.Workspaces()
			if err != nil {
				return err
			}
			all := make([]workspace, len(records))
			for i, w := range records {
				if all[i] = (workspace{w, "open"}); w.Destroyed != "" {
					all[i].State = "destroyed"
				}
			}
			return console.List(c, all, "there are none; make one with `playpen run --workspace NAME`", "NAME\tMACHINE\tRUNS\tLAST USED\tSTATE", func(w workspace) []string {
				return []string{w.Name, w.Machine, strconv.Itoa(w.Runs), terminal.Clock(w.LastUsed), cmp.Or(w.Destroyed, w.State)}
			})
		}),
		Subcommands: []*cli.Command{{
			Name:        "remove",
			Usage:       "destroy a workspace with its files and packages, and stop its runs",
			ArgsUsage:   "NAME",
			Description: "  playpen workspaces remove chat",
			Flags:       []cli.Flag{console.JSONFlag()},
			Action: withHost(1, 1, func(c *cli.Context, o operator, args []string) error {
				if err := o.RemoveWorkspace(c.Context, args[0]); err != nil {
					return err
				}
				return console.Report(c, map[string]string{"name": args[0]}, "the workspace %s is removed", args[0])
			}),
		}},
	}
}
