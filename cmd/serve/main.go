// Command playpen-serve is the host: the read-only share, the queue and the
// write-only bucket. It never opens the signing key.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/server"
	"playpen/internal/operator/socket"
	"playpen/provisioning/netboot"
	"playpen/provisioning/qemu"
)

func main() {
	// A machine can make the host hold much, and left alone the collector would let the heap grow to twice that.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(192 << 20)
	}
	os.Exit(console.Program{App: &cli.App{
		Name:  "playpen-serve",
		Usage: "the host's server, which hands jobs to machines and stores their results",
		Description: "Machines connect to it, and it carries out their resets. Run `playpen init` first. With no " +
			"command it runs in the foreground and logs to stderr.\n\n" +
			"It reads its settings from config.toml in $PLAYPEN_HOME when it starts, so restart it after a change.\n\n" +
			"  playpen-serve\n" +
			"  playpen-serve install",
		HideHelpCommand: true,
		Commands:        []*cli.Command{installCommand(), uninstallCommand()},
		Flags: []cli.Flag{
			// What `playpen run --local` starts. It closes stdout when it is ready, or writes there why it cannot be.
			&cli.BoolFlag{Name: "on-demand", Hidden: true},
			// What QEMU starts for each connection of a local VM.
			&cli.StringFlag{Name: "relay", Hidden: true},
			&cli.StringFlag{Name: "relay-slots", Hidden: true},
			// What the netboot driver starts during a reset.
			&cli.BoolFlag{Name: netboot.ListenFlag, Hidden: true},
			&cli.BoolFlag{Name: netboot.BindFlag, Hidden: true},
		},
		Action: serve,
	}}.Run(os.Args))
}

func serve(c *cli.Context) error {
	if c.IsSet("relay") {
		if qemu.Relay(os.Stdin, os.Stdout, c.String("relay"), c.String("relay-slots")) != nil {
			return console.Exit(1, nil) // Our stderr is the guest's connection too.
		}
		return nil
	}
	if c.Bool(netboot.ListenFlag) {
		return netboot.Listen(os.Stdin, os.Stdout)
	}
	if c.Bool(netboot.BindFlag) {
		return console.Exit(netboot.Bind(), nil)
	}
	onDemand := c.Bool("on-demand")
	ready := func() {
		if onDemand {
			os.Stdout.Close()
		}
	}
	h, err := home.OpenHost()
	if err == nil {
		s := server.Server{
			Home: h, OnDemand: onDemand, Other: socket.Client(h.Socket()), Ready: ready, Logf: console.Logger(c),
		}
		err = s.Run(c.Context)
	}
	if err != nil && onDemand {
		fmt.Fprintln(c.App.Writer, err)
	}
	return err
}
