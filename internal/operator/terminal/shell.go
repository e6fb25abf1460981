package terminal

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// Shell gives this terminal a shell in r's workspace. If r names none, it starts a scratch one under r's policy.
func (s Session) Shell(ctx context.Context, r client.Request) error {
	if r.Workspace == "" {
		r.Workspace, r.Scratch = "shell-"+job.NewID()[:8], true
		start := r
		start.Live.Action = job.ActionStart
		// The host removes it too, if this process is killed.
		defer func() { _ = s.Client.RemoveWorkspace(context.WithoutCancel(ctx), r.Workspace) }()
		if _, err := s.runQuietly(ctx, start); err != nil {
			return err
		}
	}
	if _, given := r.Env["TERM"]; !given {
		r.Env["TERM"] = cmp.Or(os.Getenv("TERM"), "xterm")
	}
	notices := console.JobOutput(s.Stderr)
	defer notices.Close()
	stream, err := client.OpenStream(ctx, s.Client, r, notices, s.Note)
	if err != nil {
		return err
	}
	err = s.useShell(ctx, stream)
	run, endErr := stream.End()
	if err := cmp.Or(endErr, err); err != nil {
		return err
	}
	s.sayLosses(run)
	if run.Outcome.Error != "" {
		s.Note(run.Outcome.Error)
	}
	return console.Exit(run.Outcome.ExitCode, nil)
}

// useShell connects this terminal to the shell until either side ends.
func (s Session) useShell(ctx context.Context, stream *client.Stream) error {
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	channel, requests, err := stream.OpenChannel(wire.ChannelShell, windowSize())
	if err != nil {
		return nil //nolint:nilerr // The run's outcome says why there is no shell.
	}
	defer channel.Close()
	go ssh.DiscardRequests(requests)
	go func() {
		for range resized {
			_, _ = channel.SendRequest(wire.RequestResize, false, windowSize())
		}
	}()
	if state, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), state) }()
	}
	go func() {
		_, _ = io.Copy(channel, os.Stdin)
		_, _ = channel.Write([]byte{4})
	}()
	screen := console.JobOutput(s.Stdout)
	defer screen.Close()
	_, err = io.Copy(screen, channel)
	return err
}

func windowSize() []byte {
	columns, rows, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil {
		columns, rows = 80, 24
	}
	return ssh.Marshal(wire.Terminal{Columns: uint32(columns), Rows: uint32(rows)})
}
