package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func cpCommand() *cli.Command {
	return &cli.Command{
		Name:      "cp",
		Usage:     "copy a file or a folder into or out of a workspace",
		ArgsUsage: "SOURCE DEST",
		Description: "Write the workspace's side as NAME:PATH, where a relative PATH starts at /work. The other " +
			"side is a path on this computer, or - for stdin or stdout. The workspace need not be live.\n\n" +
			"  playpen cp sales.csv chat:\n" +
			"  playpen cp chat:/tmp/server.log -\n" +
			"  playpen cp chat:plots .",
		Flags:  withJSON(enterFlags()...),
		Before: console.ShowTransfers,
		Action: withSession(2, 2, cp),
	}
}

func cp(c *cli.Context, s terminal.Session, args []string) error {
	action, local, remote := job.ActionPut, args[0], args[1]
	if isRemote(local) {
		action, local, remote = job.ActionGet, remote, local
	}
	switch {
	case !isRemote(remote) || isRemote(local) || local == "":
		return console.Usage(c, "one side must be NAME:PATH and the other local; put ./ before a local name with a colon")
	case action == job.ActionGet && local == "-" && s.AsJSON:
		return console.Usage(c, "the file and --json cannot both go to stdout")
	}
	name, path, _ := strings.Cut(remote, ":")
	r, err := readLiveRequest(c, action, name)
	if err != nil {
		return err
	}
	r.Target, r.Live.Path = local, path
	return s.Copy(c.Context, r, local)
}

// isRemote reports whether an argument has a colon before any slash.
func isRemote(arg string) bool {
	name, _, hasColon := strings.Cut(arg, ":")
	return hasColon && name != "" && !strings.Contains(name, "/")
}
