package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
	"playpen/internal/text"
)

func cancelCommand() *cli.Command {
	return &cli.Command{
		Name:        "cancel",
		Usage:       "stop a run; its output so far is kept",
		ArgsUsage:   "ID",
		Description: "  playpen cancel last",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: withRun(1, func(c *cli.Context, o operator, run job.Run) (err error) {
			if strings.EqualFold(c.Args().First(), "last") {
				if err := o.checkLastIsClear(); err != nil {
					return err
				}
			}
			if !run.State.Final() || run.Open() {
				run, err = stopRun(c.Context, o, run.ID)
			}
			switch {
			case err != nil:
				return err
			case !run.State.Final():
				return console.Report(c, client.Summarise(run), "run %s: %s", run.ID, job.CancelUnrecorded)
			case run.State != job.Cancelled:
				return console.Report(c, client.Summarise(run), "run %s had already ended: %s", run.ID, run.State)
			}
			return console.Report(c, client.Summarise(run), "run %s is cancelled", run.ID)
		}),
	}
}

// checkLastIsClear refuses "last" while several runs are unfinished, since the newest may be another terminal's.
func (o operator) checkLastIsClear() error {
	l, err := o.Ledger()
	if err != nil {
		return err
	}
	runs, err := l.Unfinished()
	if err != nil || len(runs) < 2 {
		return err
	}
	const most = 10
	var named []string
	for _, run := range slices.Backward(runs[max(0, len(runs)-most):]) {
		named = append(named, fmt.Sprintf("%s (%s: %s)", run.ID, run.State, text.Clip(text.Command(run.Command), 40)))
	}
	if len(runs) > most {
		named = append(named, "and those that `playpen runs` lists")
	}
	return fmt.Errorf("%d runs are unfinished, so last may not be yours; give the ID of one: %s", len(runs), strings.Join(named, ", "))
}
