package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func shellCommand() *cli.Command {
	return &cli.Command{
		Name:      "shell",
		Usage:     "open an interactive terminal in a live workspace",
		ArgsUsage: "[NAME]",
		Description: "With no NAME it starts a temporary workspace with the flags below, and removes it when the " +
			"shell ends.\n\n" +
			"Everything that the terminal shows is kept as the run's log. To leave a shell that hangs, press Enter and " +
			"type `~.` (a tilde and a full stop).\n\n" +
			"  playpen shell chat\n" +
			"  playpen shell --local",
		Flags: policyFlags(),
		Action: withSession(0, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			if len(args) == 1 && args[0] == "" {
				return console.Usage(c, "the workspace's name is empty")
			}
			r, err := readLiveRequest(c, job.ActionShell, c.Args().First())
			if err != nil {
				return err
			}
			return s.Shell(c.Context, r)
		}),
	}
}
