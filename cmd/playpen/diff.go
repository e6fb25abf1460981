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
		Usage:     "show how a workspace's files differ from the folder that `start --from` sent",
		ArgsUsage: "NAME",
		Description: "`playpen apply` then writes exactly these changes. It exits with 0 whether or not there are any.\n\n" +
			"  playpen diff fix\n  playpen diff fix > fix.patch",
		Flags:  withJSON(append(enterFlags(), toggle("stat", "list the files, and count their changed lines"))...),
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
