package main

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/text"
)

func runsCommand() *cli.Command {
	return &cli.Command{
		Name:        "runs",
		Usage:       "list runs, newest first",
		Description: "  playpen runs --limit 5",
		Flags:       []cli.Flag{&cli.UintFlag{Name: "limit", Value: 100, Usage: "show the newest `N`; 0 shows all"}, console.JSONFlag()},
		Action: withHost(0, 0, func(c *cli.Context, o operator, _ []string) error {
			l, err := o.Ledger()
			if err != nil {
				return err
			}
			runs, err := l.Recent(int(c.Uint("limit")))
			if err != nil {
				return err
			}
			summaries := make([]client.Summary, len(runs))
			for i, run := range runs {
				summaries[i] = client.Summarise(run)
			}
			if len(runs) == int(c.Uint("limit")) && !c.IsSet("limit") {
				defer console.Say(c, "these are the newest %d; --limit 0 shows all", len(runs))
			}
			return console.List(c, summaries, "no runs yet; try `playpen run --local FILE`", "ID\tSTATE\tEXIT\tMACHINE\tSUBMITTED\tTOOK\tCOMMAND",
				func(s client.Summary) []string {
					return []string{s.ID, string(s.State), exitCode(s), cmp.Or(s.Machine, "-"), recentClock(s.Submitted), took(s), text.Clip(command(s), 120)}
				})
		}),
	}
}

func exitCode(s client.Summary) string {
	if s.ExitCode == nil {
		return "-"
	}
	return strconv.Itoa(*s.ExitCode)
}

func command(s client.Summary) string { return text.Command(slices.Concat(s.Command, s.UnsignedArgs)) }

func clock(t time.Time) string { return t.Local().Format(time.DateTime) }

// recentClock leaves out the date if it is today's, and otherwise the time.
func recentClock(t time.Time) string {
	if day := t.Local().Format(time.DateOnly); day != time.Now().Format(time.DateOnly) {
		return day
	}
	return t.Local().Format(time.TimeOnly)
}

func took(s client.Summary) string {
	switch d := s.Finished.Sub(s.Started); {
	case s.Started.IsZero() || s.Finished.IsZero():
		return "-"
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return text.Duration(d.Round(time.Second))
	}
}
