// Command playpen signs code, has it run on a disposable machine, and brings back the results.
package main

import (
	"os"
	"slices"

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
			Description: "Playpen signs your code on this computer, the host, and runs it in a sandbox on another " +
				"computer, a machine. What you send is a job, and one execution of it is a run. To try it with no machine " +
				"and no setup, use `playpen run --local`.\n\n" +
				"Keys, settings and results are kept in the folder $PLAYPEN_HOME, which by default is " +
				"~/.local/share/playpen on Linux. A DURATION is written like 90s, 2m or 1h, or as a number of seconds, " +
				"and a SIZE like 512M or 2GiB. Flags may follow arguments, except in `run` and `exec`.\n\n" +
				"  playpen run --local script.py\n" +
				"  playpen invite laptop\n" +
				"  playpen run --on laptop script.py",
			Commands: slices.Concat(
				console.Group("runs", runCommand(), runsCommand(), showCommand(), logsCommand(), getCommand(),
					cancelCommand(), verifyCommand(), reproduceCommand(), uiCommand()),
				console.Group("workspaces and agents", startCommand(), stopCommand(), execCommand(), cellCommand(),
					shellCommand(), forwardCommand(), cpCommand(), diffCommand(), applyCommand(), workspacesCommand(),
					mcpCommand(), stdioCommand()),
				console.Group("scripts and packages", publishCommand(), scriptsCommand(), unpublishCommand(),
					wheelsCommand(), containersCommand()),
				console.Group("the host and its machines", initCommand(), inviteCommand(), machinesCommand(),
					upgradeCommand(), revokeCommand(), backupCommand(), gcCommand(), keysCommand(), doctorCommand(),
					console.CompletionCommand()),
			),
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
