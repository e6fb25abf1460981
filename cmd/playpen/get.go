package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/job"
)

func getCommand() *cli.Command {
	return &cli.Command{
		Name:        "get",
		Usage:       "copy a run's outputs from the bucket",
		ArgsUsage:   "ID [DIR]",
		Description: "DIR is playpen-out/ID unless given. No file of yours is replaced.\n\n  playpen get last results",
		Flags:       []cli.Flag{console.JSONFlag()},
		Before:      console.ShowTransfers,
		Action: withRun(2, func(c *cli.Context, o operator, run job.Run) error {
			if !run.State.Final() {
				return fmt.Errorf("run %s is still %s; wait for it with `playpen logs -f %[1]s`", run.ID, run.State)
			}
			results, err := o.Results(c.Context, run)
			if err != nil {
				return err
			}
			landing, err := o.Land(c.Context, run.ID, results, c.Args().Get(1))
			switch {
			case c.Bool("json"):
				err = errors.Join(err, console.JSON(c, struct {
					ID      string        `json:"id"`
					OutDir  string        `json:"out_dir"`
					Outputs []job.Output  `json:"outputs"`
					Skipped []job.Skipped `json:"skipped"`
				}{run.ID, landing.Dir, append([]job.Output{}, results.Outputs...), append(append([]job.Skipped{}, results.Skipped...), landing.Blocked...)}))
			case len(results.Outputs) == 0:
				console.Say(c, "run %s has no outputs", run.ID)
			case err == nil || len(landing.Blocked) > 0:
				sayLanding(c, run.ID, results, landing)
			}
			return err
		}),
	}
}
