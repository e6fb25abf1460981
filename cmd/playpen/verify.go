package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "check a run's signed receipt against the stored bytes",
		ArgsUsage: "ID",
		Description: "A receipt proves what was sent and what came back, not that the machine was honest.\n\n" +
			"  playpen verify last --export proof",
		Flags: withJSON(
			option("export", "also write the receipt and its subjects to `DIR`, for cosign", ""),
			toggle("with-env", "export the signed job even if it holds the values of --env"),
		),
		Action: withRun(1, func(c *cli.Context, s terminal.Session, run job.Run) error {
			return s.Verify(c.Context, run, c.String("export"), c.Bool("with-env"))
		}),
	}
}
