//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/machine/upgrade"
)

// ErrRestart says that the runner must start afresh, because it has a new program or a new key.
// Until then its memory holds the golden key, where an unconfined job could read it.
var ErrRestart = errors.New("starting again")

// HandOver puts the signed runner in dir in the place of this process, if this is the installed one and is no newer.
func HandOver(ctx context.Context, dir string) error {
	program, err := upgrade.In(dir).HandOver()
	if err != nil || program == "" {
		return err
	}
	return console.Replace(ctx, program)
}

// Restart puts a new copy of this program, or the one that it has changed over to, in the place of this process.
// It returns nil if the runner has been told to stop.
func Restart(ctx context.Context, dir string) error {
	program, err := upgrade.In(dir).Next()
	if err == nil {
		err = console.Replace(ctx, program)
	}
	if err != nil {
		return fmt.Errorf("cannot start again: %w; start `playpen-runner` yourself, unless it is a service", err)
	}
	return nil
}

// restartWhenIdle ends the runner as soon as it has no job and no live workspace. It returns ErrRestart if that is now.
func (r *runner) restartWhenIdle() error {
	if r.heldGoldenKey.Swap(true) {
		return nil
	}
	restartIfIdle := func() bool {
		isIdle := r.tasks.closeIfEmpty(func() bool { return len(r.live.IDs()) == 0 })
		if isIdle {
			r.restart(ErrRestart)
		}
		return isIdle
	}
	if restartIfIdle() {
		return ErrRestart
	}
	go func() {
		for r.jobs.Err() == nil && !restartIfIdle() {
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return nil
}

// errHeldGoldenKey refuses an unconfined job.
var errHeldGoldenKey = errors.New("its runner has just changed its key, and takes unconfined jobs again once its " +
	"other jobs and live workspaces have ended")
