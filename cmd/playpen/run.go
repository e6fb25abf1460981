package main

import (
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/job"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "sign a script and run it in a sandbox on a machine",
		ArgsUsage: "TARGET [ARG…]",
		Description: "TARGET is a file, a folder, or - for a script on stdin. All after it goes to the script.\n" +
			"The exit status is the script's own; 124 timed out, 125 Playpen failed, 130 cancelled.\n\n" +
			"  playpen run --file sales.csv --timeout 2m analyse.py sales.csv\n  playpen run --watch --local project/",
		Flags: slices.Concat([]cli.Flag{
			&cli.BoolFlag{Name: "local", Usage: "use a sandbox on this computer, starting what is not running"},
			&cli.StringFlag{Name: "on", Usage: "which `MACHINE`", DefaultText: "any free one"},
			&cli.StringFlag{Name: "workspace", Usage: "keep files and installed packages between the runs that name `NAME`", DefaultText: "scratch"},
			&cli.BoolFlag{Name: "resume", Usage: "refuse to make the workspace if it is not there"},
			&cli.BoolFlag{Name: "unconfined", Usage: "use no sandbox, where the machine's runner permits it"},
			&cli.BoolFlag{Name: "published", Usage: "TARGET is a published NAME[@sha256:HEX]"},
		}, programFlags(), []cli.Flag{
			repeated("env", "set the variable `K=V`; the job inherits none"),
			&cli.StringFlag{Name: "stdin", Usage: "what the job reads: a `FILE`, or - for our stdin", DefaultText: "nothing"},
			&cli.BoolFlag{Name: "merge", Usage: "send stderr into stdout, so that their order is exact"},
			&cli.StringFlag{Name: "out", Usage: "the `DIR` where outputs land", DefaultText: "playpen-out/ID"},
			repeated("collect", "bring back only the outputs that match `GLOB`"),
			&cli.BoolFlag{Name: "detach", Usage: "print the run's ID and return"},
			&cli.StringFlag{Name: "wait", Usage: "give up after `D` with no machine connected", DefaultText: "30s; never with --detach"},
			&cli.BoolFlag{Name: "watch", Usage: "run again at each save; a save cancels the run under way"},
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would be signed, and run nothing"},
			console.JSONFlag(),
		}),
		Before: console.ShowTransfers,
		Action: runAction,
		OnUsageError: func(c *cli.Context, err error, _ bool) error {
			forgetLast(c)
			// The parser gave up, and what it had not reached yet may be the script's or ours.
			if slices.Contains(c.Lineage()[1].Args().Slice(), "--json") {
				return errors.Join(err, printRefusal(c, err))
			}
			return err
		},
	}
}

func runAction(c *cli.Context) error {
	wait, err := checkRunFlags(c)
	if err != nil {
		return refuse(c, err)
	}
	h, err := home.FindHost()
	if err != nil {
		return refuse(c, err)
	}
	o := newOperator(h)
	if c.Bool("watch") {
		return watch(c, o, wait)
	}
	s, err := submit(c, &o, wait)
	if err != nil {
		return refuse(c, err)
	}
	defer hintAtStdin(c, s) // At the end, because the program before us in a pipeline may be slow to start.
	switch {
	case c.Bool("dry-run"):
		return nil
	case c.Bool("detach"):
		queued := job.Run{ID: s.id, State: job.Queued}
		return console.Report(c, client.NewReport(queued, job.Results{}, &client.Excerpt{}, &client.Excerpt{}), "%s", s.id)
	}
	return attend(c, o, s)
}

func hintAtStdin(c *cli.Context, s submission) {
	if !s.readsStdin && !c.IsSet("stdin") && console.HasUnreadData(os.Stdin) {
		console.Say(c, "the job was not given the data on our stdin; to pass it on, add --stdin -")
	}
}

// refuse returns err, and under --json also reports it as a run that was refused.
func refuse(c *cli.Context, err error) error {
	forgetLast(c)
	if c.Bool("json") && c.Context.Err() == nil {
		return errors.Join(err, printRefusal(c, err))
	}
	return err
}

func printRefusal(c *cli.Context, err error) error {
	refused := job.Run{State: job.Refused, Outcome: job.Ended(job.Refused, err.Error())}
	return console.JSON(c, client.NewReport(refused, job.Results{}, &client.Excerpt{}, &client.Excerpt{}))
}

func checkRunFlags(c *cli.Context) (wait time.Duration, _ error) {
	if !c.Args().Present() {
		return 0, console.Usage(c, "run needs a script: a file, a folder, or - for stdin")
	}
	for _, pair := range [][2]string{
		{"local", "on"}, {"local", "unconfined"}, {"net", "unconfined"}, {"detach", "out"}, {"published", "entry"}, {"published", "lang"},
		{"watch", "detach"}, {"watch", "dry-run"}, {"watch", "published"},
	} {
		if c.IsSet(pair[0]) && c.IsSet(pair[1]) {
			return 0, console.Usage(c, "--%s and --%s do not go together", pair[0], pair[1])
		}
	}
	for _, arg := range c.Args().Tail() {
		if f := console.FindFlag(c.Command, arg); f != nil && f != cli.HelpFlag && strings.HasPrefix(arg, "--") {
			console.Say(c, "%s goes to the script, as it comes after %s; to give it to playpen, put it before", arg, c.Args().First())
			break
		}
	}
	if c.Bool("detach") {
		return duration(c, "wait", job.NoWait)
	}
	return duration(c, "wait", defaultWait)
}
