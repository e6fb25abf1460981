// Command playpen-serve is the host: the read-only share, the queue and the
// write-only bucket. It never opens the signing key.
package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/provisioning/qemu"
)

func main() {
	os.Exit(console.Program{App: &cli.App{
		Name:  "playpen-serve",
		Usage: "serve signed scripts to machines, queue their runs, and take in the results",
		Description: "Runs in the foreground and logs to stderr. Run `playpen init` first.\n" +
			"Settings are in config.toml in $PLAYPEN_HOME.\n\n  playpen-serve",
		HideHelpCommand: true,
		Commands:        []*cli.Command{installCommand(), uninstallCommand()},
		Flags: []cli.Flag{
			// What `playpen run --local` starts: only for the local runner, on ports of
			// the system's choosing, until it has been idle for a while. It closes stdout
			// when it is ready, or writes there why it cannot be.
			&cli.BoolFlag{Name: "on-demand", Hidden: true},
			// What QEMU starts for each connection of a local VM.
			&cli.StringFlag{Name: "relay", Hidden: true},
			&cli.StringFlag{Name: "relay-slots", Hidden: true},
		},
		Action: func(c *cli.Context) error {
			if c.IsSet("relay") {
				if qemu.Relay(os.Stdin, os.Stdout, c.String("relay"), c.String("relay-slots")) != nil {
					return console.Exit(1, nil) // Our stderr is the guest's connection too.
				}
				return nil
			}
			s := server{onDemand: c.Bool("on-demand"), logf: console.Logger(c)}
			var err error
			if s.home, err = home.OpenHost(); err == nil {
				err = s.run(c.Context)
			}
			if err != nil && s.onDemand {
				fmt.Fprintln(c.App.Writer, err)
			}
			return err
		},
	}}.Run(os.Args))
}
