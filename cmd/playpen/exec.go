package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func execCommand() *cli.Command {
	return &cli.Command{
		Name:      "exec",
		Usage:     "run a command in a live workspace",
		ArgsUsage: "NAME COMMAND [ARG…]",
		Description: "Everything after NAME is the command, so put Playpen's flags before NAME. No shell reads the " +
			"command; for pipes and wildcards, use `bash -c`. Processes that it starts in the background keep running. " +
			"No files come back unless you give --collect.\n\n" +
			"It exits as `playpen run` does.\n\n" +
			"  playpen exec chat pytest -x\n" +
			"  playpen exec chat bash -c 'make | tail'\n" +
			"  playpen exec --detach chat python -m http.server",
		Flags: slices.Concat([]cli.Flag{
			option("cwd", "start the command in `DIR`", "/work"),
		}, envFlags(), []cli.Flag{
			stdinFlag(),
			option("timeout", "kill the command, and every process that it started, after `DURATION`",
				"10m; no limit with --detach"),
			toggle("detach", "print the run's ID and return without waiting for it"),
			mergeFlag(),
			labelFlag(),
			repeated("collect", "bring back the files that changed and match `GLOB`"),
			outFlag(),
		}, withJSON(enterFlags()...)),
		Before:       console.ShowTransfers,
		Action:       withSession(0, math.MaxInt, exec),
		OnUsageError: refuseUsage,
	}
}

func exec(c *cli.Context, s terminal.Session, args []string) error {
	if len(args) > 1 && args[1] == "--" {
		args = slices.Delete(args, 1, 2)
	}
	if len(args) < 2 {
		return s.Refuse(c.Context, console.Usage(c, "exec needs the NAME of a workspace, and a COMMAND"))
	}
	if console.FindFlag(c.Command, args[1]) != nil {
		return s.Refuse(c.Context, console.Usage(c, "%s must come before the workspace's name", args[1]))
	}
	r, err := readLiveRequest(c, job.ActionExec, args[0])
	if err := cmp.Or(err, console.NotEmpty(c, "cwd"), console.Exclusive(c, "detach", "out")); err != nil {
		return s.Refuse(c.Context, err)
	}
	r.Args, r.Live.Path, r.Nowhere = args[1:], c.String("cwd"), len(r.Collect) == 0
	return s.Run(c.Context, r)
}
