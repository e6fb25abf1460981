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

// A watcher looks at the input again and again, so it sees exactly what a run would send,
// on any file system. It rests for longer when there is more to look at.
type watcher struct {
	session Session
	request client.Request
	// own are the files that our stdout and stderr go to.
	own  []fs.FileInfo
	seen client.Snapshot
}

const watchInterval = 100 * time.Millisecond

// Watch runs the job at each save until it is interrupted. Only the first run's mistakes end it.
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
	w.seen = w.look()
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

// runOnce follows one run, and cancels it at a save. What a run that was cancelled so has written does not land.
// It returns a status to exit with if we were interrupted or nobody reads, and an error if nothing was submitted.
func (w *watcher) runOnce(ctx context.Context) (exit int, _ error) {
	s := w.session
	f, d, err := s.submit(ctx, w.request)
	if err != nil {
		w.request.ForgetLast()
		return 0, s.Refuse(ctx, err)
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
	if <-saved && errors.Is(result.Interrupted, context.Canceled) {
		if result.Err != nil {
			s.Say("%v", result.Err)
		}
		return 0, nil
	}

	before := w.look()
	status, err := s.deliver(ctx, result, w.request)
	if err != nil {
		s.Say("%v", err)
	}
	after := w.look()
	for _, output := range result.Outputs.Outputs {
		w.seen.Accept(filepath.Join(result.Landing.Dir, output.Path), before, after)
	}
	if result.Interrupted != nil {
		return status, nil
	}
	s.Say("exit status %d; waiting for a save (Ctrl-C stops)", status)
	return 0, nil
}

func (w *watcher) look() client.Snapshot { return w.request.Snapshot(w.session.Client.Home, w.own...) }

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
