package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
)

func runsCommand() *cli.Command {
	return &cli.Command{
		Name:        "runs",
		Usage:       "list runs, newest first",
		Description: "  playpen runs --limit 5",
		Flags:       withJSON(&cli.UintFlag{Name: "limit", Value: 100, Usage: "show the newest `N`; 0 shows all"}),
		Action: withSetUpHost(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			l, err := s.Client.Ledger()
			if err != nil {
				return err
			}
			runs, err := l.Runs.Recent(int(c.Uint("limit")))
			if err != nil {
				return err
			}
			summaries := make([]client.Summary, len(runs))
			for i, run := range runs {
				summaries[i] = client.Summarise(run)
			}
			if len(runs) == int(c.Uint("limit")) && !c.IsSet("limit") {
				defer s.Say("these are the newest %d; --limit 0 shows all", len(runs))
			}
			const none = "no runs yet; try `playpen run --local FILE`"
			return console.List(c, summaries, none, terminal.RunColumns, terminal.RunRow)
		}),
	}
}
