package netboot

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
	"playpen/provisioning/internal/program"
)

const (
	// maxRestarts allows for firmware that misses an offer, and boots the old disk.
	maxRestarts = 3
	// powerOffFor is long enough for a power supply to run down.
	powerOffFor = 5 * time.Second
	// lastWords is how long a machine may still be heard after it was told to restart.
	lastWords    = 5 * time.Second
	pollInterval = 100 * time.Millisecond
)

// A reset is one call of Reset.
type reset struct {
	driver.Machine
	settings
	boot *boot

	restarts    int
	restartedAt time.Time
	// restarted is the runner that was connected then, if any.
	restarted driver.Runner
	// heard is when the rescue system last reported.
	heard time.Time
}

// Reset restarts the machine into the rescue system, and returns once that reports a restored disk.
// Each step has the machine's timeout to make some progress.
func (Driver) Reset(ctx context.Context, m driver.Machine) (none driver.Fresh, _ error) {
	r := &reset{Machine: m}
	if err := m.Decode(&r.settings); err != nil {
		return none, err
	}
	image, err := m.Laptop.Image()
	if err != nil {
		return none, err
	}
	on, err := findLAN(r.Interface, m.Config)
	if err != nil {
		return none, err
	}
	files, err := openBootFile(m)
	if err != nil {
		return none, err
	}
	defer files.Close()
	endpoint := net.JoinHostPort(on.address.String(), strconv.Itoa(m.Config.Port))
	r.boot = &boot{
		mac: r.MAC, token: rand.Text(), files: files, laptop: m.Laptop,
		invite: func() (string, error) { return m.InviteRescuer(endpoint, image) },
	}
	gone, withdraw, err := offer(ctx, m, on, r.boot)
	if err != nil {
		return none, err
	}
	defer withdraw()
	return r.follow(ctx, gone)
}

// follow waits until the disk is restored, or a step has stalled.
func (r *reset) follow(ctx context.Context, listenerGone <-chan struct{}) (none driver.Fresh, _ error) {
	r.boot.enter(awaitingRequest)
	for {
		rescue := r.Laptop.Rescue()
		if rescue.Heard.After(r.heard) {
			r.heard = rescue.Heard
			r.boot.enter(restoring)
		}
		state, runner := r.boot.now(), r.Laptop.Runner()
		switch {
		case rescue.Image != "" && r.Power != "" && !r.isStillUp(runner):
			return rescue.Fresh(job.Forced), nil
		case rescue.Image != "":
			return rescue.Fresh(job.Asked), nil
		case rescue.Failure != "":
			return none, fmt.Errorf("its rescue system gave up: %s", rescue.Failure)
		case state.failure != nil:
			return none, state.failure
		case time.Since(state.since) > r.Timeout:
			return none, r.explainStall(state.step, runner)
		case state.step <= awaitingDownload:
			if err := r.restartIfDue(ctx, state.step, runner); err != nil {
				return none, err
			}
		}
		select {
		case <-ctx.Done():
			return none, context.Cause(ctx)
		case <-listenerGone:
			return none, errors.New("the process that answers DHCP has ended; see the log of playpen-serve")
		case <-time.After(pollInterval):
		}
	}
}

// restartIfDue restarts the machine at first, and again whenever its old system has come back.
// A runner's return never fails the reset, or a thief with a copy of its key could.
func (r *reset) restartIfDue(ctx context.Context, at step, runner driver.Runner) error {
	isDue := r.restarts == 0 || r.isBack(runner)
	switch {
	case !isDue:
		return nil
	case r.restarts == maxRestarts:
		r.Laptop.Advance("it keeps starting its old system; check its boot order and Secure Boot", 0, 0)
		return nil
	case r.Power != "":
		if err := r.cyclePower(ctx); err != nil {
			return err
		}
	case slices.Contains(runner.Restarts, r.MAC):
		r.Laptop.Touch()
		r.Laptop.AskToRestart()
	case at != awaitingRequest:
		return nil
	default:
		r.Laptop.Advance("no runner can restart it, so press its power button", 0, 0)
		return nil
	}
	r.restarts++
	r.restartedAt, r.restarted = time.Now(), runner
	r.boot.enter(awaitingRequest)
	r.Laptop.Advance("waiting for it to restart and boot from the network", 0, 0)
	return nil
}

// isBack reports whether runner has connected since the last restart.
func (r *reset) isBack(runner driver.Runner) bool { return runner.Since.After(r.restartedAt) }

// isStillUp reports whether runner has outlived the last restart.
func (r *reset) isStillUp(runner driver.Runner) bool {
	return runner.Since.Equal(r.restarted.Since) && runner.Heard.After(r.restartedAt.Add(lastWords))
}

func (r *reset) cyclePower(ctx context.Context) error {
	r.Laptop.Advance("cutting its power", 0, 0)
	r.Laptop.Touch()
	turn := func(ctx context.Context, state string) error {
		tooSlow := fmt.Errorf("it did not finish within %s", text.Duration(r.Timeout))
		ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, tooSlow)
		defer cancel()
		_, err := program.Run(ctx, r.Power, r.Name, state)
		return err
	}
	offErr := turn(ctx, "off")
	time.Sleep(powerOffFor)
	// The power may be off even if the program has failed or the reset has ended, and it must come back.
	if err := cmp.Or(offErr, turn(context.WithoutCancel(ctx), "on")); err != nil {
		return fmt.Errorf("no restart: the --power program failed: %w", err)
	}
	return nil
}

// explainStall names the step at which the reset has stalled, and its likely causes.
func (r *reset) explainStall(at step, runner driver.Runner) error {
	waited := text.Duration(r.Timeout)
	switch at {
	case awaitingDownload:
		return fmt.Errorf("no download: its firmware asked to boot, but fetched no rescue system within %s; turn Secure "+
			"Boot off, and let UDP 69 and 4011 and TCP %d through this computer's firewall", waited, r.Config.BootPort())
	case downloading:
		return fmt.Errorf("no download: it stopped fetching the rescue system for %s; check "+
			"its cable, and that it has 1 GiB of memory", waited)
	case awaitingReport:
		return fmt.Errorf("no report: it fetched the rescue system, which did not connect within %s; let TCP %d through "+
			"this computer's firewall, and see on its screen whether Linux finds its network card", waited, r.Config.Port)
	case restoring:
		return fmt.Errorf("no report: its rescue system began, and then was silent for %s; check its power, its cable and "+
			"its screen. Its disk may not boot until a reset succeeds", waited)
	}
	return r.explainNoRequest(runner, waited)
}

func (r *reset) explainNoRequest(runner driver.Runner, waited string) error {
	const otherwise = "press its power button during the next reset, or give `playpen-reimage setup` a --power program"
	isStillUp := r.isStillUp(runner)
	switch {
	case r.restarts == 0 && !runner.IsConnected():
		return fmt.Errorf("no restart: for %s no runner was connected to be asked; %s", waited, otherwise)
	case r.restarts == 0 && len(runner.Restarts) > 0:
		return fmt.Errorf("no restart: its runner's computer has no network card %s; "+
			"give `playpen-reimage setup` the right --mac", r.MAC)
	case r.restarts == 0:
		return fmt.Errorf("no restart: its runner is not root, or is of a release that cannot restart it; %s", otherwise)
	case isStillUp && r.Power != "":
		return errors.New("no restart: its runner stayed connected while the --power program switched it off; " +
			"take the laptop's battery out, and see that the program switches the right plug")
	case isStillUp:
		return fmt.Errorf("no restart: its runner was asked, but stayed connected; %s", otherwise)
	}
	cause := "if it has hung, " + otherwise
	if r.Power != "" {
		cause = "have its firmware start it when the power returns"
	}
	return fmt.Errorf("no request from the firmware: %s did not ask to boot on %s within %s; put the wired network "+
		"first in its boot order, and let UDP 67 through this computer's firewall; %s", r.MAC, r.Interface, waited, cause)
}
