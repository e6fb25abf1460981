package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
)

func reproduceCommand() *cli.Command {
	return &cli.Command{
		Name:      "reproduce",
		Usage:     "run the same bytes again, and say which outputs differ",
		ArgsUsage: "ID",
		Description: "The exit status is 0 if all is identical, 1 if something differs, and 2 if there is no\n" +
			"telling. Nothing lands; `playpen get` fetches the outputs of either run.\n\n" +
			"  playpen reproduce last --on other-laptop",
		Flags: withJSON(
			option("on", "which `MACHINE`", "as the first run was asked for"),
			toggle("local", "use a sandbox on this computer"),
			toggle("sign-args", "sign the arguments that were typed at the machine's keyboard"),
			option("wait", "give up after `D` with no machine connected", "30s"),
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
