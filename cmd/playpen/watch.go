package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
	"playpen/internal/text"
)

// A watcher looks at the input again and again, so it sees exactly what a run would send,
// on any file system. It rests for longer when there is more to look at.
type watcher struct {
	input client.Input
	// own are the files that our stdout and stderr go to.
	own  []fs.FileInfo
	seen client.Snapshot
}

const watchInterval = 100 * time.Millisecond

// watch runs the job at each save until it is interrupted. Only the first run's mistakes end it.
func watch(c *cli.Context, o operator, wait time.Duration) error {
	w := &watcher{}
	var err error
	if w.input, err = readInput(c, o.home); err != nil {
		return refuse(c, err)
	}
	if err := w.input.CheckRepeatable(); err != nil {
		return refuse(c, fmt.Errorf("--watch: %w", err))
	}
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := f.Stat(); err == nil {
			w.own = append(w.own, info)
		}
	}
	c.Context = console.WhileRead(c.Context, os.Stdout)
	w.seen = w.look()
	for first := true; ; first = false {
		if s, err := submit(c, &o, wait); err == nil {
			if status := w.attend(c, o, s); status != 0 {
				return console.Exit(status, nil)
			}
		} else if err = refuse(c, err); first || c.Context.Err() != nil {
			return err
		} else {
			console.Say(c, "%v", err)
		}
		now := w.awaitSave(c.Context)
		if now == nil {
			return console.Exit(console.ExitInterrupted, nil)
		}
		console.Say(c, "%s changed; running again", describeChange(w.seen.Changed(now)))
		w.seen = now
	}
}

// attend follows one run, and cancels it at a save. What a cancelled run wrote does not land.
// It returns 0, or the status to exit with if we were interrupted or no one reads.
func (w *watcher) attend(c *cli.Context, o operator, s submission) (exit int) {
	defer o.Release(s.id)
	ctx, stop := context.WithCancel(c.Context)
	saved := make(chan bool)
	go func() {
		now := w.awaitSave(ctx)
		stop()
		saved <- now != nil
	}()
	e := follow(ctx, c, o, s)
	stop()
	if <-saved && e.status == job.ExitCancelled {
		if e.err != nil {
			console.Say(c, "%v", e.err)
		}
		return 0
	}
	exit, before := max(e.status, 0), w.look()
	err := e.deliver(c, o)
	if cause := errors.Unwrap(err); cause != nil {
		console.Say(c, "%v", cause)
	}
	after := w.look()
	for _, output := range e.results.Outputs {
		w.seen.Accept(filepath.Join(e.landing.Dir, output.Path), before, after)
	}
	if exit == 0 {
		console.Say(c, "exit status %d; waiting for a save (Ctrl-C stops)", e.status)
	}
	return exit
}

func (w *watcher) look() client.Snapshot { return w.input.Snapshot(w.own...) }

// awaitSave returns the input once it has changed and is still again, or nil if ctx ends first.
func (w *watcher) awaitSave(ctx context.Context) client.Snapshot {
	for last, rest := w.seen, watchInterval; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(rest):
		}
		began := time.Now()
		now := w.look()
		if len(w.seen.Changed(now)) > 0 && len(last.Changed(now)) == 0 {
			return now
		}
		last, rest = now, min(max(watchInterval, 10*time.Since(began)), 3*time.Second)
	}
}

func describeChange(paths []string) string {
	if len(paths) == 1 {
		return nearPath(paths[0])
	}
	return nearPath(paths[0]) + " and " + text.Count(len(paths)-1, "other")
}
