// Command playpen-reimage captures golden images, and puts disks back as they were.
package main

import (
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
)

// The exit statuses of verify.
const (
	exitDrifted    = 1
	exitCannotTell = 2
)

func main() {
	// Old laptops restore from a system in RAM, so garbage is collected early.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(96 << 20)
	}
	os.Exit(console.Program{
		App: &cli.App{
			Name:  "playpen-reimage",
			Usage: "make golden images, and reset machines to a clean state",
			Description: "A golden image is a signed copy of a disk in a state that you trust. You can build one or " +
				"capture one, compare a disk with it, and restore the disk from it. `setup` and `reset` have the host put " +
				"a whole machine back.\n\n" +
				"  playpen-reimage capture clean laptop.img\n" +
				"  playpen-reimage verify clean laptop.img\n" +
				"  playpen-reimage restore clean laptop.img",
			Commands: []*cli.Command{
				captureCommand(), buildCommand(), rebuildCommand(), rescueCommand(), menuCommand(), listCommand(), showCommand(),
				verifyCommand(), restoreCommand(), giveCommand(), removeCommand(), setupCommand(), resetCommand(),
			},
		},
		Failure:  map[string]int{"verify": exitCannotTell},
		Complete: completions(),
	}.Run(os.Args))
}

// withHost makes the action of a verb that works on this computer's host, and takes from least to most arguments.
func withHost(least, most int, action func(*cli.Context, *client.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if _, err := console.Args(c, least, most); err != nil {
			return err
		}
		dir, err := home.FindHost()
		if err != nil {
			return err
		}
		host := client.New(dir)
		defer host.Close()
		return action(c, host)
	}
}
