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
		Usage:     "sign a script and run it in a sandbox on a machine",
		ArgsUsage: "TARGET [ARG…]",
		Description: "TARGET is a file, a folder, or - for a script on stdin. All after it goes to the script.\n" +
			"The exit status is the script's own; 124 timed out, 125 Playpen failed, 130 cancelled.\n\n" +
			"  playpen run --file sales.csv --timeout 2m analyse.py sales.csv\n  playpen run --watch --local project/",
		Flags: slices.Concat(placeFlags(), []cli.Flag{
			option("workspace", "keep files and installed packages between the runs that name `NAME`", "scratch"),
			toggle("resume", "refuse to make the workspace if it is not there"),
			unconfinedFlag(),
			toggle("published", "TARGET is a published NAME[@sha256:HEX]"),
		}, inputFlags(), sandboxFlags(), hostFlags(), envFlags(), []cli.Flag{
			labelFlag(),
			stdinFlag(),
			mergeFlag(),
			outFlag(),
			repeated("collect", "bring back only the outputs that match `GLOB`"),
			toggle("detach", "print the run's ID and return"),
			toggle("watch", "run again at each save; a save cancels the run under way"),
			toggle("dry-run", "show what would be signed, and run nothing"),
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
