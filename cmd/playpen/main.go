// Command playpen signs code, has it run on a disposable machine, and brings back the results.
package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/job"
)

func main() {
	os.Exit(console.Program{
		App: &cli.App{
			Name:  "playpen",
			Usage: "run code that you do not trust on a machine that you can afford to lose",
			Description: "Try it on this computer:  playpen run --local script.py\n" +
				"State is kept in $PLAYPEN_HOME.",
			Commands: []*cli.Command{
				runCommand(), runsCommand(), showCommand(), logsCommand(), getCommand(), cancelCommand(), verifyCommand(), reproduceCommand(), workspacesCommand(),
				publishCommand(), scriptsCommand(), unpublishCommand(), wheelsCommand(), containersCommand(),
				initCommand(), inviteCommand(), machinesCommand(), revokeCommand(),
				gcCommand(), keysCommand(), mcpCommand(),
			},
		},
		Failure:     map[string]int{"run": job.ExitPlaypen, "reproduce": exitCannotTell},
		PassThrough: []string{"run"},
	}.Run(os.Args))
}
