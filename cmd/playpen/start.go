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
		Usage:     "start a live workspace: a sandbox that keeps running between commands",
		ArgsUsage: "NAME",
		Description: "A workspace is a named folder on one machine, which its jobs see as /work. While it is live, " +
			"its processes, ports and Python variables also last from one command to the next. This command creates " +
			"the workspace if it does not exist, and returns when its sandbox is ready.\n\n" +
			"The flags are the workspace's policy, and apply to all of its commands together. To change them, run " +
			"`playpen stop` and start it again.\n\n" +
			"  playpen start --local chat\n" +
			"  playpen start --on laptop --from ~/shop --allow @pypi fix",
		Flags: withJSON(append(policyFlags(),
			option("from", "copy the folder `DIR` into /work; given again, send the edits that you have made since", ""),
			toggle("writable-root",
				"let commands create top-level folders such as /workspace, which last until the workspace is stopped"),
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
