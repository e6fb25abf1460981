package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/host/api"
	"playpen/internal/operator/gc"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

func gcCommand() *cli.Command {
	return &cli.Command{
		Name:  "gc",
		Usage: "reclaim space: unused content, and results only when told an age",
		Description: "It is safe beside any other command. All that is published stays, and so do the\n" +
			"inputs of every run that is kept.\n\n  playpen gc --older-than 30d --dry-run",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "older-than", Usage: "also remove the runs that ended more than `D` ago, such as 30d", DefaultText: "none"},
			&cli.BoolFlag{Name: "dry-run", Usage: "say what would be removed, and remove nothing"},
			console.JSONFlag(),
		},
		Action: withHost(0, 0, collectGarbage),
	}
}

func collectGarbage(c *cli.Context, o operator, _ []string) (err error) {
	h, results := o.home, o.Bucket
	options := gc.Options{
		Share: o.Share, Home: string(o.home), Spool: h.Spool(), Landed: o.home.Landed(), Drafts: []string{h.Keys(), h.Landed(), h.Bucket(), h.Pool("")},
		InUse: func(run job.Run) (bool, error) { return o.inUse(c.Context, run) }, DryRun: c.Bool("dry-run"),
		Drop:    results.Drop,
		Waiting: func() { sayWaiting(c) },
	}
	if c.IsSet("older-than") {
		age, err := parseAge(c.String("older-than"))
		if err != nil {
			return console.Usage(c, "--older-than: %v", err)
		}
		options.Before = time.Now().Add(-age)
	}
	if _, err := h.Config(); err != nil { // A newer folder may hold what we would take for garbage.
		return err
	}
	if options.Ledger, err = o.Ledger(); err != nil {
		return err
	}
	unlock, err := o.takeTurn(c)
	if err != nil {
		return err
	}
	defer unlock()
	report, err := gc.Collect(c.Context, options)
	total := report.Runs.Bytes + report.Content.Bytes + report.Leftovers.Bytes
	if err == nil && !c.IsSet("older-than") && report.Kept.Count > 0 && !c.Bool("json") {
		defer console.Say(c, "kept %s with %s of results; --older-than 30d removes old ones", text.Count(report.Kept.Count, "run"), text.Size(report.Kept.Bytes))
	}
	if earlier := results.Earlier(); report.Runs.Count > 0 && len(earlier) > 0 {
		defer console.Say(c, "results in %s stay there, though their runs are counted; gc deletes only in the bucket that is set", strings.Join(earlier, " and "))
	}
	return errors.Join(err, console.Report(c, struct {
		DryRun bool  `json:"dry_run"`
		Bytes  int64 `json:"bytes"`
		gc.Report
	}{options.DryRun, total, report}, "%s", describeGarbage(report, total, options.DryRun)))
}

// parseAge refuses what may be meant as days or months, and would be taken for seconds or minutes.
func parseAge(s string) (time.Duration, error) {
	age, err := text.ParseDuration(s)
	if s = strings.TrimSpace(s); err != nil {
		return 0, fmt.Errorf("%.40q is not a length of time; write it like 30d or 12h", s)
	} else if age > 0 && !strings.ContainsAny(s, "dDhHsSm") {
		return 0, fmt.Errorf("%.40q would mean only %s; write it like 30d, 12h, 10m or 90s", s, text.Duration(age))
	}
	return age, nil
}

func sayWaiting(c *cli.Context) {
	console.Say(c, "waiting for a command that is adding to the share, or restoring from it")
}

// takeTurn waits for any other gc or rotation to end.
func (o operator) takeTurn(c *cli.Context) (unlock func(), _ error) {
	if err := storage.MakeDir(string(o.Share.Blobs())); err != nil {
		return nil, err
	}
	for said := false; c.Err() == nil; time.Sleep(50 * time.Millisecond) {
		switch lock, err := storage.TryLock(string(o.Share.Blobs())); {
		case err == nil:
			return func() { lock.Close() }, nil
		case !errors.Is(err, storage.ErrLocked):
			return nil, err
		case !said:
			said = true
			console.Say(c, "waiting for another `playpen gc` or `playpen keys rotate`")
		}
	}
	return nil, c.Err()
}

// inUse reports whether a run is yet to be landed, or was lost and its machine may be delivering it now.
func (o operator) inUse(ctx context.Context, run job.Run) (bool, error) {
	if run.Open() {
		status, err := o.Socket.Status(ctx)
		if err != nil && !errors.Is(err, api.ErrDown) || status.Machines[run.Machine] == job.Busy {
			return true, err
		}
	}
	return o.Attended(run.ID)
}

func describeGarbage(r gc.Report, total int64, dryRun bool) string {
	var parts []string
	for i, t := range []gc.Tally{r.Runs, r.Content, r.Leftovers} {
		if t.Count > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", text.Count(t.Count, [...]string{"run", "unused file", "leftover"}[i]), text.Size(t.Bytes)))
		}
	}
	switch {
	case len(parts) == 0:
		return "nothing to remove"
	case dryRun:
		return fmt.Sprintf("would free %s: %s", text.Size(total), strings.Join(parts, ", "))
	}
	return fmt.Sprintf("freed %s: %s", text.Size(total), strings.Join(parts, ", "))
}
