//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// ErrRestart says that the runner has a new key, and that its program must start afresh. Until then its memory
// holds the golden key, where an unconfined job could read it.
var ErrRestart = errors.New("starting again with this machine's new key")

// Restart puts a new copy of this program in the place of the running one.
func Restart() error {
	self, err := os.Executable()
	if err == nil {
		err = syscall.Exec(self, os.Args, os.Environ())
	}
	return fmt.Errorf("cannot start again with this machine's new key: %w; start `playpen-runner` yourself", err)
}

// restartWhenIdle ends the runner as soon as it has no job and no live workspace. It returns ErrRestart if that is now.
func (r *runner) restartWhenIdle(restart context.CancelCauseFunc) error {
	if r.heldGoldenKey.Swap(true) {
		return nil
	}
	restartIfIdle := func() bool {
		isIdle := r.tasks.closeIfEmpty(func() bool { return len(r.live.IDs()) == 0 })
		if isIdle {
			restart(ErrRestart)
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
