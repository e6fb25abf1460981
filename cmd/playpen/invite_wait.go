package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/api"
	"playpen/internal/host/fleet"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/invitation"
	"playpen/internal/protocol/job"
	"playpen/storage"
)

// startPatience is how long a machine that has joined may take to start its runner.
const startPatience = 3 * time.Minute

// offerRunners serves the runners that this host carries, if a machine could then join.
func offerRunners(c *cli.Context, o operator, config home.HostConfig) (*invitation.Download, error) {
	if status, err := o.Socket.Status(c.Context); errors.Is(err, api.ErrDown) || status.OnDemand {
		return nil, errors.New("playpen-serve is not running, so no machine could join; run `playpen-serve install`, or `playpen-serve` in another terminal, and invite it again")
	} else if err != nil {
		return nil, err
	}
	runners := map[string][]byte{}
	for _, arch := range []string{"amd64", "arm64"} {
		path, err := home.LinuxProgram("playpen-runner", arch)
		if err != nil {
			console.Say(c, "an %s machine cannot use the line: %v", arch, err)
		} else if runners[arch], err = storage.ReadFile(path, 1<<30); err != nil {
			return nil, err
		}
	}
	if len(runners) == 0 {
		return nil, errors.New("this host has no runner to hand out; add one, or bring it to the machine yourself and use --token")
	}
	return invitation.Serve(config.Listen, config.Port+2, runners)
}

// awaitMachine ends the download with the invitation, and returns once the machine takes jobs.
func awaitMachine(c *cli.Context, o operator, f fleet.Fleet, download *invitation.Download, name, token string) error {
	err := poll(c.Context, func() (bool, error) {
		open, err := f.IsOpen(token)
		return !open, err
	})
	if download.Close(); err != nil {
		return err
	}
	if m, err := f.Ledger.Member(name); errors.Is(err, ledger.ErrNotFound) || m.Reader {
		return fmt.Errorf("%s did not join: the invitation has expired, or was withdrawn or replaced; run `playpen invite %[1]s` for a new one", name)
	} else if err != nil {
		return err
	}
	console.Say(c, "%s has joined; waiting for its runner", name)
	ctx, cancel := context.WithTimeoutCause(c.Context, startPatience,
		fmt.Errorf("%s has joined, but its runner has not connected; there, run `sudo playpen-runner install` and read `journalctl -u playpen-runner`", name))
	defer cancel()
	err = poll(ctx, func() (bool, error) {
		status, _ := o.Socket.Status(ctx) // It may be restarting.
		return status.Machines[name] == job.Idle || status.Machines[name] == job.Busy, nil
	})
	if err == nil {
		console.Say(c, "%s is ready; try `playpen run --on %[1]s SCRIPT`", name)
	}
	return err
}

func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
}
