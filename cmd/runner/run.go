//go:build linux

package main

import (
	"cmp"
	"errors"
	"math"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/runner"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage/share"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a published script here, and send its results to the host",
		ArgsUsage: "NAME[@sha256:HEX] [ARG…]",
		Description: "It fetches the script from the host, checks its signature, and runs it in a sandbox. It works " +
			"while another runner is waiting for jobs. Everything after NAME is passed to the script. Those arguments " +
			"are not signed, and the run's receipt says so.\n\n" +
			"It exits as `playpen run` does.\n\n" +
			"  playpen-runner run report 2026",
		Flags:  []cli.Flag{hostFlag(), console.JSONFlag()},
		Before: console.ShowTransfers,
		Action: func(c *cli.Context) error {
			args, err := console.Args(c, 1, math.MaxInt)
			if err != nil {
				return err
			}
			name, err := share.ParseName(args[0])
			if err != nil {
				return err
			}
			o, err := runner.LoadOptions(hostAddress(c), console.For(c).Say)
			if err != nil {
				return err
			}
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // `| head` must not lose the run.
			out := c.App.Writer
			if c.Bool("json") {
				out = c.App.ErrWriter
			}
			stdout, stderr := console.JobOutput(out), console.JobOutput(c.App.ErrWriter)
			result, err := runner.RunScript(c.Context, o, name, args[1:], stdout, stderr)
			stdout.Close()
			stderr.Close()
			if err != nil {
				return err
			}
			console.Say(c, "run %s is on the host, with %s", result.ID, text.Count(result.Outputs, "output"))
			status := result.Outcome.ExitCode
			if dropped := job.CheckComplete(result.Skipped); dropped != nil {
				status = cmp.Or(status, job.ExitPlaypen)
				result.Outcome.Error = cmp.Or(result.Outcome.Error, dropped.Error())
			}
			if c.Bool("json") {
				err = console.For(c).JSON(map[string]any{
					"id": result.ID, "state": result.Outcome.State, "exit_code": result.Outcome.ExitCode,
					"machine": o.Identity.Name, "error": result.Outcome.Error,
					"denied": append([]job.Denial{}, result.Denied...), "limits": result.Outcome.Limits,
				})
			} else if result.Outcome.Error != "" {
				err = errors.New(result.Outcome.Error)
			}
			return console.Exit(status, err)
		},
	}
}
