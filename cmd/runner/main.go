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
			Usage: "run signed jobs from a Playpen host in a sandbox on this machine",
			Description: "With no command it connects to the host that this machine has joined, waits for jobs, and " +
				"reconnects whenever the connection is lost. It listens on no port.\n\n" +
				"Its key, cache and workspaces are kept in the folder $PLAYPEN_RUNNER_HOME, which by default is " +
				"~/.local/share/playpen-runner, or /var/lib/playpen-runner for root.\n\n" +
				"  playpen-runner join TOKEN\n" +
				"  playpen-runner --jobs 2",
			Flags: []cli.Flag{
				jobsFlag(),
				hostFlag(),
				&cli.BoolFlag{
					Name:  "allow-unconfined",
					Usage: "also accept unconfined jobs, which run as this user with no sandbox",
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
	return &cli.IntFlag{Name: "jobs", Usage: "run `N` jobs at a time, at most 64", DefaultText: "1"}
}

func hostFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "host", Usage: "reach the host at another address, `HOST[:PORT]`; it must still have the same keys",
	}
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
