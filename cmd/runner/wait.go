//go:build linux

package main

import (
	"bufio"
	"context"
	"io"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/machine/runner"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
)

// wait takes jobs until it is told to stop.
func wait(c *cli.Context) error {
	if c.IsSet("local-to") {
		return waitLocally(c)
	}
	if c.Bool("guest") {
		if err := joinAsGuest(c.Context); err != nil {
			return err
		}
	}
	o, config, err := settings(c)
	if err != nil {
		return err
	}
	if c.IsSet("jobs") {
		config.Jobs = c.Int("jobs")
	}
	if c.IsSet("allow-unconfined") {
		config.AllowUnconfined = c.Bool("allow-unconfined")
	}
	o.Logf, o.Unconfined = console.Logger(c), config.AllowUnconfined
	return runner.Serve(c.Context, o, config.Jobs)
}

// waitLocally joins with the invitation on stdin, and takes jobs until stdin closes.
func waitLocally(c *cli.Context) error {
	// The host reads our stderr, and its death must not stop us from cleaning up.
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGPIPE)
	defer stop()
	stdin := bufio.NewReader(c.App.Reader)
	token, err := stdin.ReadString('\n')
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, stdin)
		cancel()
	}()
	dir, err := home.FindRunner()
	if err != nil {
		return err
	}
	id, err := uplink.Join(ctx, token, "", dir.Identity())
	if err != nil {
		return err
	}
	config, err := dir.Config()
	if err != nil {
		return err
	}
	o := runner.Options{Identity: id, Dir: string(dir), CacheSize: config.CacheSize.Bytes, Hide: []string{c.String("local-to")}, Logf: console.Logger(c), Shared: true}
	return runner.Serve(ctx, o, min(max(runtime.NumCPU(), 4), wire.MaxSlots))
}
