package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/api"
	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/storage/share"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "sign a script and run it in a sandbox on a machine",
		ArgsUsage: "TARGET [ARG…]",
		Description: "TARGET is a file, a folder, or - for a script on stdin. All after it goes to the script.\n" +
			"The exit status is the script's own; 124 timed out, 125 Playpen failed, 130 cancelled.\n\n" +
			"  playpen run --file sales.csv --timeout 2m analyse.py sales.csv",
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
			&cli.StringFlag{Name: "out", Usage: "the `DIR` where outputs land", DefaultText: "playpen-out/ID"},
			repeated("collect", "bring back only the outputs that match `GLOB`"),
			&cli.BoolFlag{Name: "detach", Usage: "print the run's ID and return"},
			&cli.StringFlag{Name: "wait", Usage: "give up after `D` with no machine connected", DefaultText: "30s; never with --detach"},
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would be signed, and run nothing"},
			console.JSONFlag(),
		}),
		Before: console.ShowTransfers,
		Action: func(c *cli.Context) error {
			o, id, err := submit(c)
			switch {
			case err != nil && c.Bool("json") && c.Context.Err() == nil:
				refused := job.Run{State: job.Refused, Outcome: job.Ended(job.Refused, err.Error())}
				return errors.Join(err, console.JSON(c, client.NewReport(refused, job.Results{}, &client.Excerpt{}, &client.Excerpt{})))
			case err != nil || c.Bool("dry-run"):
				return err
			case c.Bool("detach"):
				queued := job.Run{ID: id, State: job.Queued}
				return console.Report(c, client.NewReport(queued, job.Results{}, &client.Excerpt{}, &client.Excerpt{}), "%s", id)
			}
			return attend(c, o, id)
		},
	}
}

// submit does all up to the moment that the run is queued, and returns its ID.
func submit(c *cli.Context) (o operator, id string, err error) {
	wait, err := checkRunFlags(c)
	if err != nil {
		return o, "", err
	}
	h, err := home.FindHost()
	if err != nil {
		return o, "", err
	}
	o = newOperator(h)
	release, err := holdShare(c, h)
	if err != nil {
		return o, "", err
	}
	defer release()
	p, err := pack(c, o)
	if err != nil {
		return o, "", err
	}
	if err := readSandbox(c, o, p); err != nil {
		return o, "", err
	}
	need, err := readNeed(c, o, wait)
	if err != nil {
		return o, "", err
	}
	j := p.Job(job.Place{Machine: need.On})
	if err := j.Validate(); err != nil {
		return o, "", err
	}
	sayNotes(c, p)
	if c.Bool("dry-run") {
		j.Workspace.Name, j.Unconfined = need.Workspace, need.Unconfined
		return o, "", showPlan(c, p, j)
	}
	if need.On == job.LocalMachine {
		wait, err = job.NoWait, o.prepareLocal()
	} else {
		_, err = home.OpenHost()
	}
	if err != nil {
		return o, "", err
	}
	if err := o.checkSpace(); err != nil {
		return o, "", err
	}
	signer, err := h.Signer(home.SigningKey)
	if err != nil {
		return o, "", err
	}
	if need.On != job.LocalMachine && need.On != "" || need.Workspace != "" || need.Unconfined {
		j.Place, err = o.Place(c.Context, need)
	}
	if err == nil {
		err = o.Submit(c.Context, signer, p, j, wait)
	}
	return o, j.ID, o.explainDown(err)
}

// explainDown adds what else to do about a server that is not running.
func (o operator) explainDown(err error) error {
	if !errors.Is(err, api.ErrDown) || o.StartHost != nil {
		return err
	}
	// A mistyped setting is why it would not start, if that is so.
	if _, err := o.home.Config(); err != nil {
		return err
	}
	return fmt.Errorf("%w, or add --local to run on this computer", err)
}

func checkRunFlags(c *cli.Context) (wait time.Duration, _ error) {
	if !c.Args().Present() {
		return 0, console.Usage(c, "run needs a script: a file, a folder, or - for stdin")
	}
	for _, pair := range [][2]string{{"local", "on"}, {"local", "unconfined"}, {"net", "unconfined"}, {"detach", "out"}, {"published", "entry"}, {"published", "lang"}} {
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

func pack(c *cli.Context, o operator) (*client.Pack, error) {
	in, err := readInput(c, o.home)
	if err != nil {
		return nil, err
	}
	if !c.Bool("published") {
		return client.NewPack(c.Context, in)
	}
	name, err := share.ParseName(in.Target)
	if err != nil {
		return nil, err
	}
	if _, err := home.OpenHost(); err != nil {
		return nil, err
	}
	key, err := o.home.PublicKey(home.SigningKey)
	if err != nil {
		return nil, err
	}
	script, err := o.Script(c.Context, name, key)
	if err != nil {
		return nil, err
	}
	return o.PackScript(c.Context, script, in)
}
