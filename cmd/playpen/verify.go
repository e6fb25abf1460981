package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "check a run's signed receipt against its job, logs and outputs",
		ArgsUsage: "ID",
		Description: "A receipt is the host's signed record of a run. It proves what was sent and what came back. " +
			"It does not prove that the machine was honest.\n\n" +
			"For ID, the first characters of a run's ID will do, or `last` for the newest run.\n\n" +
			"  playpen verify last --export proof",
		Flags: withJSON(
			option("export", "also write the receipt and the files that it covers to `DIR`, for cosign to check", ""),
			toggle("with-env", "with --export, include the signed job even if it holds values given with --env"),
		),
		Action: withRun(1, func(c *cli.Context, s terminal.Session, run job.Run) error {
			return s.Verify(c.Context, run, c.String("export"), c.Bool("with-env"))
		}),
	}
}
