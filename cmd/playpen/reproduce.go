package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/internal/text"
)

// The exit statuses of reproduce, as of diff.
const (
	exitDiffers    = 1
	exitCannotTell = 2
)

// A reproduction is what reproduce reports.
type reproduction struct {
	ID          string              `json:"id"`
	Original    string              `json:"original"`
	Identical   bool                `json:"identical"`
	Differences []client.Difference `json:"differences"`
	State       job.State           `json:"state"`
	ExitCode    *int                `json:"exit_code"`
	Machine     string              `json:"machine"`
	Error       string              `json:"error"`
}

func reproduceCommand() *cli.Command {
	return &cli.Command{
		Name:      "reproduce",
		Usage:     "run the same bytes again, and say which outputs differ",
		ArgsUsage: "ID",
		Description: "The exit status is 0 if all is identical, 1 if something differs, and 2 if there is no\n" +
			"telling. Nothing lands; `playpen get` fetches the outputs of either run.\n\n  playpen reproduce last --on other-laptop",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "on", Usage: "which `MACHINE`", DefaultText: "as the first run was asked for"},
			&cli.BoolFlag{Name: "local", Usage: "use a sandbox on this computer"},
			&cli.BoolFlag{Name: "sign-args", Usage: "sign the arguments that were typed at the machine's keyboard"},
			&cli.StringFlag{Name: "wait", Usage: "give up after `D` with no machine connected", DefaultText: "30s"},
			console.JSONFlag(),
		},
		Action: func(c *cli.Context) error {
			r := reproduction{Differences: []client.Difference{}}
			err := withRun(1, r.reproduce)(c)
			if err != nil {
				r.Error = err.Error()
			}
			if c.Bool("json") {
				err = errors.Join(err, console.JSON(c, r))
			}
			if err == nil && !r.Identical {
				return console.Exit(exitDiffers, nil)
			}
			return err
		},
	}
}

func (r *reproduction) reproduce(c *cli.Context, o operator, before job.Run) error {
	switch r.Original = before.ID; {
	case c.IsSet("on") && c.IsSet("local"):
		return console.Usage(c, "--local and --on do not go together")
	case !before.State.Final():
		return fmt.Errorf("run %s is still %s; wait for it with `playpen logs -f %[1]s`", before.ID, before.State)
	case before.Results.Size == 0:
		return fmt.Errorf("run %s was %s and delivered nothing to compare with; start it anew with `playpen run`", before.ID, before.State)
	}
	old, err := o.Results(c.Context, before)
	if err != nil {
		return err
	}
	if r.ID, err = o.resubmit(c, before); err != nil {
		return fmt.Errorf("cannot reproduce run %s: %w", before.ID, err)
	}
	f, done := newFollower(c, o, r.ID)
	defer done()
	f.Logs = [...]io.Writer{io.Discard, io.Discard}
	after, err := f.Wait(c.Context)
	if c.Err() != nil {
		_, err = cancelAndWait(context.WithoutCancel(c.Context), f)
		return console.Exit(console.ExitInterrupted, cmp.Or(err, errors.New("interrupted")))
	} else if err != nil {
		return err
	}
	r.State, r.ExitCode, r.Machine = after.State, &after.Outcome.ExitCode, after.Machine
	if after.Results.Size == 0 || after.State == job.Lost || after.State == job.Cancelled {
		return fmt.Errorf("the new run %s was %s, so there is nothing to compare: %s", r.ID, after.State, after.Outcome.Error)
	}
	now, err := o.Results(c.Context, after)
	if err != nil {
		return err
	}
	r.Differences = client.Compare(before, after, old, now)
	if n := max(len(old.Skipped), len(now.Skipped)); n > 0 {
		console.Say(c, "%s skipped, and so not compared; see `playpen show %s`", text.Count(n, "file"), r.ID)
	}
	if r.Identical = len(r.Differences) == 0; c.Bool("json") {
		return nil
	} else if r.Identical {
		return console.Print(c, "run %s on %s is identical to %s: the exit status, both logs and %s", r.ID, r.Machine, before.ID, text.Count(len(now.Outputs), "output"))
	}
	defer console.Say(c, "run %s on %s differs from %s; see `playpen logs ID` and `playpen get ID` of each", r.ID, r.Machine, before.ID)
	return console.Table(c, describeDifferences(r.Differences, before.Reported, after.Reported))
}

// resubmit signs an earlier run's job under a new ID, and queues it.
func (o *operator) resubmit(c *cli.Context, run job.Run) (id string, _ error) {
	wait, err := duration(c, "wait", defaultWait)
	if err != nil {
		return "", err
	}
	release, err := holdShare(c, o.home)
	if err != nil {
		return "", err
	}
	defer release()
	p, was, err := o.repack(c, run)
	if err != nil {
		return "", err
	}
	need, err := readNeed(c, *o, wait)
	if err != nil {
		return "", err
	}
	if run.Picked && !was.Unconfined { // Its sender named no machine.
		was.Machine = ""
	}
	need.On, need.Unconfined = cmp.Or(need.On, was.Machine), was.Unconfined
	j := p.Job(job.Place{Machine: need.On, Unconfined: need.Unconfined})
	if err := cmp.Or(j.Validate(), o.checkSpace()); err != nil {
		return "", err
	}
	signer, err := o.home.Signer(home.SigningKey)
	if err != nil {
		return "", err
	}
	if was.Workspace.IsSet() {
		console.Say(c, "it ran in the workspace %s, whose files at that time were not recorded; it now runs without them", was.Workspace.Name)
	}
	if was.Unconfined {
		console.Say(c, "it ran with no sandbox, and does so again")
	}
	if need.On == job.LocalMachine {
		wait, err = job.NoWait, o.prepareLocal()
	} else if need.On != "" {
		if need.On, err = o.machineNamed(need.On); err == nil {
			j.Place, err = o.Place(c.Context, need)
		}
	}
	if err == nil {
		err = o.Submit(c.Context, signer, p, j, wait)
	}
	if err != nil {
		return "", o.explainDown(err)
	}
	return j.ID, nil
}

func (o operator) repack(c *cli.Context, run job.Run) (_ *client.Pack, was job.Place, _ error) {
	// A hostile machine chose them, and a signature would make them count on any other.
	if len(run.UnsignedArgs) > 0 && !c.Bool("sign-args") {
		return nil, was, fmt.Errorf("%s says that it added the unsigned arguments %s; if you trust them, add --sign-args", run.Machine, text.Clip(text.Command(run.UnsignedArgs), 2000))
	}
	trusted, err := o.home.SigningKeys()
	if err != nil {
		return nil, was, err
	}
	p, was, err := o.Repack(c.Context, run, trusted)
	if err != nil {
		return nil, was, err
	}
	p.Program.Command = slices.Concat(p.Program.Command, run.UnsignedArgs)
	if p.Program.Wheels != "" {
		err = pin[job.Wheels](c, o, p, &p.Program.Wheels)
	}
	if p.Program.Container != "" && err == nil {
		err = pin[job.Container](c, o, p, &p.Program.Container)
	}
	return p, was, err
}

func describeDifferences(differences []client.Difference, before, after job.Outcome) (rows [][]string) {
	for _, d := range differences {
		name, detail := d.What, text.Size(d.Before.Size)+", now "+text.Size(d.After.Size)
		switch {
		case d.What == "outcome":
			detail = fmt.Sprintf("%s (%d), now %s (%d)", before.State, before.ExitCode, after.State, after.ExitCode)
		case d.Change != "changed":
			detail = text.Size(d.Before.Size + d.After.Size)
		}
		if d.Path != "" {
			name += " " + d.Path
		}
		rows = append(rows, []string{d.Change, name, detail})
	}
	return rows
}
