package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func startCommand() *cli.Command {
	return &cli.Command{
		Name:      "start",
		Usage:     "make a workspace live: its sandbox stays up, with its processes, ports and variables",
		ArgsUsage: "NAME",
		Description: "The flags hold for every command, until `playpen stop`.\n\n" +
			"  playpen start --local chat\n  playpen start --on laptop --from ~/shop --allow pypi.org fix",
		Flags: withJSON(append(policyFlags(),
			option("from", "copy the folder `DIR` into /work, or send your newer edits in it", "nothing"),
			toggle("writable-root", "let commands make folders such as /workspace, which last until stop"),
		)...),
		Before: console.ShowTransfers,
		Action: withSession(0, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			if len(args) == 0 {
				return console.Usage(c, "start needs the NAME of a workspace; to start the server, run `playpen-serve`")
			}
			r, err := readLiveRequest(c, job.ActionStart, args[0])
			if err := cmp.Or(err, console.NotEmpty(c, "from")); err != nil {
				return err
			}
			r.Live.WritableRoot = c.Bool("writable-root")
			return s.Start(c.Context, r, c.String("from"))
		}),
	}
}
