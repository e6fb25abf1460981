package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/gc"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/text"
)

func gcCommand() *cli.Command {
	return &cli.Command{
		Name:  "gc",
		Usage: "free disk space on the host",
		Description: "It removes stored files that nothing uses any more. It removes runs, with their logs and " +
			"outputs, only if you give --older-than. The inputs of every run that is kept stay too. It is safe to run " +
			"at the same time as any other command.\n\n" +
			"  playpen gc --older-than 30d --dry-run",
		Flags: withJSON(
			option("older-than", "also remove runs and unused earlier versions of images that are older than `AGE`, such as 30d",
				""),
			toggle("dry-run", "say what would be removed, and remove nothing"),
		),
		Action: withSetUpHost(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			options := gc.Options{DryRun: c.Bool("dry-run")}
			if c.IsSet("older-than") {
				age, err := parseAge(c.String("older-than"))
				if err != nil {
					return console.Usage(c, "--older-than: %v", err)
				}
				options.Before = time.Now().Add(-age)
			}
			return gc.Collect(c.Context, s.Client, s.Printer, options)
		}),
	}
}

// parseAge refuses what may be meant as days or months, and would be taken for seconds or minutes.
func parseAge(s string) (time.Duration, error) {
	age, err := text.ParseDuration(s)
	s = strings.TrimSpace(s)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a length of time; write it like 30d or 12h", s)
	}
	if age > 0 && !strings.ContainsAny(s, "dDhHsSm") {
		return 0, fmt.Errorf("%.40q would mean only %s; write it like 30d, 12h, 10m or 90s", s, text.Duration(age))
	}
	return age, nil
}
