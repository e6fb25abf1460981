//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"syscall"

	"playpen/internal/cli/home"
	"playpen/internal/cli/service"
	"playpen/storage"
)

// ErrNotRoot says that this user may not install or remove a service.
var ErrNotRoot = errors.New("only root can change a service; run the same command with sudo")

// JoinedFolder returns root's folder, unless only the user behind sudo has joined.
func JoinedFolder() (home.Runner, error) {
	dir, err := home.FindRunner()
	_, missing := os.Stat(dir.Identity())
	if missing == nil || os.Getenv("PLAYPEN_RUNNER_HOME") != "" {
		return dir, err
	}
	if u, err := user.Lookup(os.Getenv("SUDO_USER")); err == nil {
		theirs := home.RunnerOf(u.HomeDir)
		if _, err := os.Stat(theirs.Identity()); err == nil {
			return theirs, nil
		}
	}
	return dir, err
}

// PlanService describes the service for the runner in dir, with no flags yet. It fails for each reason that it can
// find why the service would not work, so that no invitation is spent on it.
func PlanService(ctx context.Context, dir home.Runner, logf func(string, ...any)) (r service.Runner, err error) {
	if os.Geteuid() != 0 {
		return r, ErrNotRoot
	}
	if err := service.This().CheckSystemd(); err != nil {
		return r, fmt.Errorf("%w; use `playpen-runner join TOKEN` alone, "+
			"and have this system start `playpen-runner` at boot in its own way", err)
	}
	if _, err := dir.Config(); err != nil {
		return r, err
	}
	r.Dir = string(dir)
	if r.Program, err = home.Self(); err != nil {
		return r, err
	}
	// Whoever owns the folder decides what runs, and so must not get root by it.
	if info, err := os.Stat(r.Dir); err == nil {
		r.UID = int(info.Sys().(*syscall.Stat_t).Uid)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	if lock, err := storage.TryLock(r.Dir); err == nil {
		lock.Close()
	} else if errors.Is(err, storage.ErrLocked) && !service.This().RunsRunner(ctx) {
		return r, fmt.Errorf("a playpen-runner is waiting for jobs in %s, and not as a service; stop it, and try again", dir)
	}
	if r.UID == 0 {
		_, err = Diagnose(Options{Dir: r.Dir, Logf: logf})
	}
	return r, err
}
