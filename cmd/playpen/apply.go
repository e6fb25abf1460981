package main

import (
	"math"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func applyCommand() *cli.Command {
	return &cli.Command{
		Name:      "apply",
		Usage:     "write a workspace's changes into the folder that it was started from",
		ArgsUsage: "NAME [PATH…]",
		Description: "It lists the changes that the last `playpen diff` showed, asks, and merges them with your own " +
			"edits. To take only some files, give each PATH as the diff spells it.\n\n" +
			"If any change conflicts with your edits, it writes nothing and exits with 1.\n\n" +
			"  playpen apply fix\n" +
			"  playpen apply fix src/ README.md",
		Flags:  withJSON(append(enterFlags(), console.YesFlag())...),
		Before: console.ShowTransfers,
		Action: withSession(1, math.MaxInt, func(c *cli.Context, s terminal.Session, args []string) error {
			r, err := readLiveRequest(c, job.ActionChanges, args[0])
			if err != nil {
				return err
			}
			return s.Apply(c.Context, r, args[1:], func() error {
				if c.Bool("yes") {
					return nil
				}
				return console.Confirm(c, "nothing was written")
			})
		}),
	}
}
