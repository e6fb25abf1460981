package terminal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// commonTerminal matches the values of $TERM that any Linux system has a description of.
var commonTerminal = text.NewPattern(`^((xterm|screen|tmux)(-256color)?|linux|vt100|vt220|dumb)$`)

// Shell gives this terminal a shell in r's workspace. If r names none, it starts a scratch one under r's policy.
func (s Session) Shell(ctx context.Context, r client.Request) error {
	// None of these may end the program before it has put the terminal back.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // So a write to a closed pipe only fails.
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
		r.Env["TERM"] = cmp.Or(commonTerminal().FindString(os.Getenv("TERM")), "xterm-256color")
	}
	window := console.NewWindow(s.Stdout, s.Stderr)
	s.Stderr = window.Notices()
	notices := console.JobOutput(s.Stderr)
	defer notices.Close()
	stream, err := client.OpenStream(ctx, s.Client, r, notices, s.Note)
	if err != nil {
		return err
	}
	finished, err := useShell(ctx, stream.Tunnel, window)
	stream.Close()
	if finished {
		stream.AwaitResult(ctx)
	}
	run, endErr := stream.End()
	if err := cmp.Or(ctx.Err(), err, endErr); err != nil {
		return err
	}
	s.sayLosses(run)
	switch {
	case r.Scratch && !finished && run.Outcome.ExitCode == job.ExitPlaypen:
		s.Note("the connection to the shell was cut, and its workspace has gone; `playpen start` makes one that stays")
	case run.Outcome.Error != "":
		s.Note(run.Outcome.Error)
	case !finished:
		s.Say("the connection was cut as the shell ended; `playpen logs %s` prints all that it showed", run.ID)
	}
	return console.Exit(run.Outcome.ExitCode, nil)
}

// useShell connects this terminal to the shell until either side ends, and then puts the terminal back, whatever the
// machine does. It reports whether the shell has ended by itself, and all its output has been shown.
func useShell(ctx context.Context, tunnel *wire.Tunnel, window *console.Window) (finished bool, err error) {
	var keyboard *console.Keyboard
	var left <-chan struct{}
	if console.IsTerminal(os.Stdin) {
		if keyboard, err = console.OpenKeyboard(os.Stdin); err != nil {
			return false, err
		}
		defer keyboard.Close()
		left = keyboard.Left
	}
	defer window.Close()
	shown := make(chan error, 1)
	go func() { // Anything that is sent may wait for ever, so it is not sent from the goroutine that has to clean up.
		_, err := io.Copy(window, openShell(tunnel, keyboard))
		shown <- err
	}()
	select {
	case err = <-shown:
	case <-left:
		return false, nil
	case <-ctx.Done():
		return false, nil
	}
	if errors.As(err, new(*wire.ClosedError)) { // The run's outcome says why.
		return false, nil
	}
	return err == nil, err
}

// openShell starts the shell, passes it our input, and returns its output. With no keyboard it gets no terminal, and
// reads our stdin as a script.
func openShell(tunnel *wire.Tunnel, keyboard *console.Keyboard) io.Reader {
	if keyboard == nil {
		shell := tunnel.Open()
		go func() {
			_, _ = io.Copy(shell, os.Stdin)
			shell.CloseWrite()
		}()
		return shell
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	tunnel.Resize(windowSize())
	shell := tunnel.Open()
	go func() {
		defer signal.Stop(resized)
		for {
			select {
			case <-resized:
				tunnel.Resize(windowSize())
			case <-tunnel.Ended():
				return
			}
		}
	}()
	go func() {
		for keys := range keyboard.Keys {
			_, _ = shell.Write(keys)
		}
	}()
	return shell
}

func windowSize() wire.Terminal {
	columns, rows, _ := term.GetSize(int(os.Stdin.Fd()))
	return wire.Terminal{Columns: uint16(cmp.Or(columns, 80)), Rows: uint16(cmp.Or(rows, 24))}
}
