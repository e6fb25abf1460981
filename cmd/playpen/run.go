package main

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a script or a folder in a sandbox, and bring back its outputs",
		ArgsUsage: "TARGET [ARG…]",
		Description: "TARGET is a file, a folder, or - for a script on stdin. Everything after TARGET is passed to " +
			"the script, so put Playpen's flags before it. Credentials such as .env, and files that git ignores, are " +
			"left out of a folder.\n\n" +
			"The job starts in /work, and has no network unless you allow it. The files that it creates or changes " +
			"there are its outputs. They are saved in playpen-out/ID, and playpen-out/last links to that folder. " +
			"Tools' own folders, such as virtualenvs, node_modules and .git, do not come back.\n\n" +
			"The exit status is the script's own, except that 124 means it timed out, 125 that Playpen failed or " +
			"refused, 130 that it was cancelled, and 137 that it passed its limit on memory, processes or disk.\n\n" +
			"  playpen run --local script.py\n" +
			"  playpen run --file sales.csv --timeout 2m analyse.py sales.csv\n" +
			"  playpen run --watch --local project/",
		Flags: slices.Concat(placeFlags(), []cli.Flag{
			option("workspace", "run in the workspace `NAME`, which keeps files and installed packages between runs",
				"a fresh folder"),
			toggle("resume", "fail if the workspace does not exist, instead of creating it"),
			unconfinedFlag(),
			toggle("published", "treat TARGET as a published script, given as NAME or NAME@sha256:HEX"),
		}, inputFlags(), sandboxFlags(), hostFlags(), envFlags(), []cli.Flag{
			labelFlag(),
			stdinFlag(),
			mergeFlag(),
			outFlag(),
			repeated("collect", "bring back only the outputs that match `GLOB`; !GLOB leaves some out"),
			toggle("detach", "print the run's ID and return; without --wait, the run waits for a machine with no limit"),
			toggle("watch", "run again whenever a file that is sent changes, cancelling the run in progress"),
			toggle("dry-run", "show what would be sent and what is left out, and run nothing"),
			console.JSONFlag(),
		}),
		Before: console.ShowTransfers,
		Action: withSession(0, math.MaxInt, run),
		OnUsageError: func(c *cli.Context, err error, _ bool) error {
			client.Destination{}.ForgetLast()
			return refuseUsage(c, err, false)
		},
	}
}

func run(c *cli.Context, s terminal.Session, _ []string) error {
	r, err := readRequest(c)
	err = cmp.Or(checkRunFlags(c), err)
	switch {
	case err != nil:
		if !c.Bool("dry-run") {
			r.ForgetLast()
		}
		return s.Refuse(c.Context, err)
	case c.Bool("dry-run"):
		return s.DryRun(c.Context, r)
	case c.Bool("watch"):
		return s.Watch(c.Context, r)
	}
	return s.Run(c.Context, r)
}

func checkRunFlags(c *cli.Context) error {
	if !c.Args().Present() {
		return console.Usage(c, "run needs a script: a file, a folder, or - for stdin")
	}
	for _, arg := range c.Args().Tail() {
		flag := console.FindFlag(c.Command, arg)
		if flag != nil && flag != cli.HelpFlag && strings.HasPrefix(arg, "--") {
			console.Say(c, "%s goes to the script, as it comes after %s; to give it to playpen, put it before",
				arg, c.Args().First())
			break
		}
	}
	return cmp.Or(
		console.Exclusive(c, "local", "unconfined"),
		console.Exclusive(c, "detach", "out"),
		console.Exclusive(c, "published", "entry", "lang"),
		console.Exclusive(c, "watch", "detach", "dry-run", "published"),
	)
}
