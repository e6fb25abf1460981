package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
)

func runsCommand() *cli.Command {
	return &cli.Command{
		Name:        "runs",
		Usage:       "list runs, newest first",
		Description: "  playpen runs --limit 5\n  playpen runs --label framework=mcp --state failed --since 2h",
		Flags: withJSON(
			&cli.UintFlag{Name: "limit", Value: 100, Usage: "show the newest `N` runs; 0 shows all"},
			repeated("label", "show only runs that have the label `KEY=VALUE`"),
			option("state", "show only runs in `STATE`, such as running or failed", ""),
			option("on", "show only runs on this `MACHINE` or pool", ""),
			option("workspace", "show only runs in the workspace `NAME`", ""),
			option("since", "show only runs submitted since `WHEN`, an age such as 2h or a date", ""),
		),
		Action: withSetUpHost(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			if err := console.NotEmpty(c, "state", "on", "workspace", "since"); err != nil {
				return err
			}
			runs, err := s.Client.Search(client.Query{
				Labels: c.StringSlice("label"), State: c.String("state"), On: c.String("on"),
				Workspace: c.String("workspace"), Since: c.String("since"), Limit: int(c.Uint("limit")),
			})
			if err != nil {
				return err
			}
			summaries := make([]client.Summary, len(runs))
			for i, run := range runs {
				summaries[i] = client.Summarise(run.Run)
			}
			if len(runs) == int(c.Uint("limit")) && !c.IsSet("limit") {
				defer s.Say("these are the newest %d; --limit 0 shows all", len(runs))
			}
			none := "no runs yet; try `playpen run --local FILE`"
			if slices.ContainsFunc([]string{"label", "state", "on", "workspace", "since"}, c.IsSet) {
				none = "no run matches"
			}
			return console.List(c, summaries, none, terminal.RunColumns, terminal.RunRow)
		}),
	}
}
