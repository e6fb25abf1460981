//go:build linux

// Command playpen-runner is the disposable machine's side: it dials the host,
// verifies what it is given, runs it in a sandbox, and pushes the results.
package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/runner"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/upgrade"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
)

func main() {
	sandbox.Init()
	os.Exit(console.Program{
		App: &cli.App{
			Name:  "playpen-runner",
			Usage: "run signed jobs from a Playpen host in a sandbox",
			Description: "With no command it waits for jobs, and reconnects for ever. It opens no port.\n" +
				"State is kept in $PLAYPEN_RUNNER_HOME.\n\n  playpen-runner join TOKEN\n  playpen-runner --jobs 2",
			Flags: []cli.Flag{
				jobsFlag(),
				hostFlag(),
				&cli.BoolFlag{
					Name:  "allow-unconfined",
					Usage: "also take jobs that are signed to run with no sandbox, as this user",
				},
				// What a built image starts in a VM of the qemu driver.
				&cli.BoolFlag{Name: "guest", Hidden: true},
				// What playpen-serve starts for `playpen run --local`; the value is the host's folder.
				&cli.StringFlag{Name: "local-to", Hidden: true},
				// What a runner starts before it changes over to another.
				&cli.BoolFlag{Name: upgrade.TrialFlag, Hidden: true},
			},
			Action: wait,
			Commands: []*cli.Command{
				joinCommand(), installCommand(), uninstallCommand(), runCommand(),
				listCommand(), fetchCommand(), doctorCommand(),
			},
		},
		Failure:     map[string]int{"run": job.ExitPlaypen},
		PassThrough: []string{"run"},
	}.Run(os.Args))
}

func jobsFlag() cli.Flag {
	return &cli.IntFlag{Name: "jobs", Usage: "take `N` jobs at a time", DefaultText: "1"}
}

func hostFlag() cli.Flag {
	return &cli.StringFlag{Name: "host", Usage: "reach the host at `ADDR`, as HOST or HOST:PORT; the pins still hold"}
}

// hostAddress returns --host, whether it came before the verb or after.
func hostAddress(c *cli.Context) string {
	for _, level := range c.Lineage() {
		if level.App != nil && level.String("host") != "" {
			return level.String("host")
		}
	}
	return ""
}

func dial(c *cli.Context) (*uplink.Link, error) {
	o, err := runner.LoadOptions(hostAddress(c), console.For(c).Say)
	if err != nil {
		return nil, err
	}
	return uplink.Dial(c.Context, o.Identity)
}
