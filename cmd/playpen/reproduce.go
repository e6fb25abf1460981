package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
)

func reproduceCommand() *cli.Command {
	return &cli.Command{
		Name:      "reproduce",
		Usage:     "run a job again with the same inputs, and say what differs",
		ArgsUsage: "ID",
		Description: "It compares the exit status, stdout, stderr and every output of the two runs. It saves no " +
			"files; `playpen get` fetches the outputs of either run. For ID, the first characters of a run's ID will " +
			"do, or `last` for the newest run.\n\n" +
			"It exits with 0 if the runs are identical, 1 if they differ, and 2 if they could not be compared.\n\n" +
			"  playpen reproduce last --on other-laptop",
		Flags: withJSON(
			option("on", "run on this `MACHINE`", "where the first run was sent"),
			toggle("local", "use a sandbox on this computer"),
			toggle("sign-args",
				"for a run started with `playpen-runner run`, trust and sign the arguments that the machine reported"),
			option("wait", "give up if no machine connects within `DURATION`", "30s"),
		),
		Action: withSession(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			policy, err := readPolicy(c)
			if err != nil {
				return err
			}
			return s.Reproduce(c.Context, args[0], client.Repeat{Policy: policy, SignArgs: c.Bool("sign-args")})
		}),
	}
}
