// Command playpen-reimage captures golden images, and puts disks back as they were.
package main

import (
	"os"
	"runtime/debug"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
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
			Usage: "capture golden images, and put disks back as they were",
			Description: "Example:\n" +
				"  playpen-reimage capture clean laptop.img\n" +
				"  playpen-reimage verify clean laptop.img\n" +
				"  playpen-reimage restore clean laptop.img",
			Commands: []*cli.Command{captureCommand(), buildCommand(), rescueCommand(), menuCommand(), listCommand(), verifyCommand(), restoreCommand(), removeCommand(), setupCommand(), resetCommand()},
		},
		Failure:  map[string]int{"verify": exitCannotTell},
		Complete: completions(),
	}.Run(os.Args))
}
