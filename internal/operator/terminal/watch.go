package terminal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
)

// A watcher polls the input, so it sees exactly what a run would send, on any file system.
// The longer a scan takes, the longer it waits before the next.
type watcher struct {
	session Session
	request client.Request
	// own are the files that our stdout and stderr go to.
	own  []fs.FileInfo
	seen client.Snapshot
}

const watchInterval = 100 * time.Millisecond

// Watch runs the job at each save until it is interrupted. A run that cannot be submitted ends it only if
// that is the first.
func (s Session) Watch(ctx context.Context, r client.Request) error {
	if err := r.CheckRepeatable(); err != nil {
		return s.Refuse(ctx, fmt.Errorf("--watch: %w", err))
	}
	w := &watcher{session: s, request: r}
	for _, f := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := f.Stat(); err == nil {
			w.own = append(w.own, info)
		}
	}
	ctx = console.WhileRead(ctx, os.Stdout)
	w.seen = w.scan()
	for first := true; ; first = false {
		status, err := w.runOnce(ctx)
		switch {
		case status != 0:
			return console.Exit(status, nil)
		case err != nil && (first || ctx.Err() != nil):
			return err
		case err != nil:
			s.Say("%v", err)
		}
		now := w.awaitSave(ctx)
		if now == nil {
			return console.Exit(console.ExitInterrupted, nil)
		}
		s.Say("%s changed; running again", describeChange(w.seen.Changed(now)))
		w.seen = now
	}
}

// runOnce follows one run, and cancels it at a save. The outputs of a run that a save cancelled are not saved.
// It returns a status to exit with if we were interrupted or nobody reads, and an error if nothing was submitted.
func (w *watcher) runOnce(ctx context.Context) (exit int, _ error) {
	s := w.session
	f, d, err := s.submit(ctx, w.request)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	untilSave, stop := context.WithCancel(ctx)
	saved := make(chan bool)
	go func() {
		now := w.awaitSave(untilSave)
		stop()
		saved <- now != nil
	}()
	result := s.attend(untilSave, f, d)
	stop()
	wasSaved := <-saved
	if wasSaved && errors.Is(result.Interrupted, context.Canceled) {
		if result.Err != nil {
			s.Say("%v", result.Err)
		}
		return 0, nil
	}

	before := w.scan()
	status, err := s.deliver(ctx, result, w.request)
	if err != nil {
		s.Say("%v", err)
	}
	after := w.scan()
	for _, output := range result.Outputs.Outputs {
		w.seen.Accept(filepath.Join(result.Landing.Dir, output.Path), before, after)
	}
	if result.Interrupted != nil {
		return status, nil
	}
	s.Say("exit status %d; waiting for a save (Ctrl-C stops)", status)
	return 0, nil
}

func (w *watcher) scan() client.Snapshot { return w.request.Snapshot(w.session.Client.Home, w.own...) }

// awaitSave returns the input once it has changed and then stopped changing, or nil if ctx ends first.
func (w *watcher) awaitSave(ctx context.Context) client.Snapshot {
	last, pause := w.seen, watchInterval
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		began := time.Now()
		now := w.scan()
		if len(w.seen.Changed(now)) > 0 && len(last.Changed(now)) == 0 {
			return now
		}
		last, pause = now, min(max(watchInterval, 10*time.Since(began)), 3*time.Second)
	}
}

func describeChange(paths []string) string {
	if len(paths) == 1 {
		return nearPath(paths[0])
	}
	return nearPath(paths[0]) + " and " + text.Count(len(paths)-1, "other")
}
