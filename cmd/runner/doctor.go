//go:build linux

package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/machine/runner"
	"playpen/internal/machine/sandbox"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check that a sandbox works here, and show how each limit is enforced",
		Description: "Run it as the same user as the runner. The machine need not have joined a host.\n\n" +
			"A limit is either enforced by the kernel or watched. The runner measures a watched limit many times a " +
			"second, and kills a job that has passed it.\n\n" +
			"  playpen-runner doctor",
		Flags: []cli.Flag{console.JSONFlag()},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			dir, err := home.FindRunner()
			if err != nil {
				return err
			}
			findings, err := runner.Diagnose(runner.Options{Dir: string(dir), Logf: console.For(c).Say})
			if err != nil {
				return err
			}
			return console.List(c, findings, "", "WHAT\tHELD BY\tHOW", func(f sandbox.Finding) []string {
				return []string{f.Name, string(f.Means), f.Detail}
			})
		},
	}
}
