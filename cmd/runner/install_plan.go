//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/cli/service"
	"playpen/internal/machine/runner"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

var errNotRoot = errors.New("only root can change a service; run the same command with sudo")

// joinedFolder is root's folder, unless only the user behind sudo has joined.
func joinedFolder() (home.Runner, error) {
	dir, err := home.FindRunner()
	if _, missing := os.Stat(dir.Identity()); missing == nil || os.Getenv("PLAYPEN_RUNNER_HOME") != "" {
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

// planService says all that it can of why the service would not work, before an invitation is spent.
func planService(c *cli.Context, dir home.Runner) (r service.Runner, err error) {
	if os.Geteuid() != 0 {
		return r, errNotRoot
	}
	if err := service.This().CheckSystemd(); err != nil {
		return r, fmt.Errorf("%w; use `playpen-runner join TOKEN` alone, and have this system start `playpen-runner` at boot in its own way", err)
	}
	if _, err := dir.Config(); err != nil {
		return r, err
	}
	r.Dir = string(dir)
	if r.Program, err = home.Self(); err != nil {
		return r, err
	}
	for _, level := range c.Lineage()[:2] { // Flags may come before the verb too.
		for _, name := range level.LocalFlagNames() {
			switch n := level.Int("jobs"); {
			case name == "jobs" && (n < 1 || n > wire.MaxSlots):
				return r, console.Usage(c, "--jobs must be from 1 to %d", wire.MaxSlots)
			case name == "jobs":
				r.Args = append(r.Args, "--jobs="+strconv.Itoa(n))
			case name == "allow-unconfined":
				r.Args = append(r.Args, "--allow-unconfined="+strconv.FormatBool(level.Bool(name)))
			}
		}
	}
	// Whoever owns the folder decides what runs, and so must not get root by it.
	if info, err := os.Stat(r.Dir); err == nil {
		r.UID = int(info.Sys().(*syscall.Stat_t).Uid)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return r, err
	}
	if lock, err := storage.TryLock(r.Dir); err == nil {
		lock.Close()
	} else if errors.Is(err, storage.ErrLocked) && !service.This().RunsRunner(c.Context) {
		return r, fmt.Errorf("a playpen-runner is waiting for jobs in %s, and not as a service; stop it, and try again", dir)
	}
	if r.UID == 0 {
		_, err = runner.Diagnose(c.Context, runner.Options{Dir: r.Dir, Logf: console.Sayer(c)})
	}
	return r, err
}
