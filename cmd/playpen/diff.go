package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func diffCommand() *cli.Command {
	return &cli.Command{
		Name:      "diff",
		Usage:     "show what has changed in a workspace since its folder was sent",
		ArgsUsage: "NAME",
		Description: "It prints a unified diff between /work and the folder that `playpen start --from` sent. " +
			"`playpen apply` then writes exactly these changes into your folder.\n\n" +
			"It exits with 0 whether or not anything has changed.\n\n" +
			"  playpen diff fix\n" +
			"  playpen diff fix > fix.patch",
		Flags: withJSON(append(enterFlags(), toggle("stat",
			"list only the files, with the number of changed lines in each"))...),
		Before: console.ShowTransfers,
		Action: withSession(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			r, err := readLiveRequest(c, job.ActionChanges, args[0])
			if err != nil {
				return err
			}
			return s.Diff(c.Context, r, c.Bool("stat"))
		}),
	}
}
