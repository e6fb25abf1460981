package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/terminal"
)

func stopCommand() *cli.Command {
	return &cli.Command{
		Name:      "stop",
		Usage:     "end all processes of a live workspace, and keep its files",
		ArgsUsage: "NAME",
		Description: "The files in /work and HOME are kept, and /tmp is emptied. To delete the files too, use " +
			"`playpen workspaces remove`. To stop only one run, use `playpen cancel`.\n\n" +
			"  playpen stop chat",
		Flags: withJSON(),
		Action: withSession(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			if err := s.Client.StopWorkspace(c.Context, args[0]); err != nil {
				return err
			}
			return s.Report(map[string]any{"name": args[0], "live": false}, "the workspace %s is stopped", args[0])
		}),
	}
}
