// Command playpen signs code, has it run on a disposable machine, and brings back the results.
package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func main() {
	os.Exit(console.Program{
		App: &cli.App{
			Name:  "playpen",
			Usage: "run code that you do not trust on a machine that you can afford to lose",
			Description: "State is kept in $PLAYPEN_HOME.\n\n" +
				"  playpen run --local script.py\n  playpen invite laptop\n  playpen run --on laptop script.py",
			Commands: []*cli.Command{
				runCommand(), runsCommand(), showCommand(), logsCommand(), getCommand(), cancelCommand(),
				verifyCommand(), reproduceCommand(), uiCommand(),
				startCommand(), stopCommand(), execCommand(), cellCommand(), shellCommand(), forwardCommand(), cpCommand(),
				diffCommand(), applyCommand(), workspacesCommand(),
				publishCommand(), scriptsCommand(), unpublishCommand(), wheelsCommand(), containersCommand(),
				initCommand(), inviteCommand(), machinesCommand(), upgradeCommand(), revokeCommand(), backupCommand(),
				gcCommand(), keysCommand(), mcpCommand(), stdioCommand(), doctorCommand(), console.CompletionCommand(),
			},
		},
		Failure: map[string]int{
			"run": job.ExitPlaypen, "exec": job.ExitPlaypen, "cell": job.ExitPlaypen, "shell": job.ExitPlaypen,
			"reproduce": terminal.ExitCannotTell,
		},
		PassThrough: []string{"run", "exec"},
		Instead: map[string]string{
			"serve": "playpen-serve", "runner": "playpen-runner", "join": "playpen-runner join",
			"reimage": "playpen-reimage", "reset": "playpen-reimage reset",
			"install": "playpen-serve install", "uninstall": "playpen-serve uninstall",
			"list": "playpen runs", "ls": "playpen runs", "ps": "playpen runs", "status": "playpen machines",
			"kill": "playpen cancel",
		},
		Complete: completions(),
	}.Run(os.Args))
}
