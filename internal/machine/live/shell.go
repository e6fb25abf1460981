//go:build linux

package live

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

const (
	// hangUpGrace is how long a shell has to end once its terminal has gone.
	hangUpGrace = 2 * time.Second
	// lastOutputTimeout is how long the terminal is still read after the shell has ended. A process that the shell has
	// left may keep it open.
	lastOutputTimeout = 100 * time.Millisecond
	// goodbyeTimeout is how long the other side has to take the last output.
	goodbyeTimeout = 10 * time.Second
)

var cutOff = sandbox.Exit{
	Status: job.ExitPlaypen,
	Reason: "the connection to the shell was cut; what it had started with nohup or setsid is still running",
}

// serveShell runs a shell on a terminal for the first channel, and logs all that the terminal shows.
func (e *execution) serveShell(ctx context.Context, channels <-chan ssh.NewChannel) (sandbox.Exit, error) {
	request, open := <-channels
	var size wire.Terminal
	if !open || request.ChannelType() != wire.ChannelShell || ssh.Unmarshal(request.ExtraData(), &size) != nil {
		return cutOff, nil
	}
	go rejectAll(channels)
	terminal, shell, err := e.startShell(size)
	if err != nil {
		return sandbox.Exit{}, err
	}
	defer terminal.Close()
	channel, requests, err := request.Accept()
	if err != nil {
		e.hangUp(terminal, shell)
		return cutOff, nil
	}
	gone := make(chan struct{})
	go func() { _, _ = io.Copy(terminal, channel) }()
	go func() {
		defer close(gone)
		followSize(terminal, requests)
	}()
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		show(io.MultiWriter(e.stdout(), channel), terminal)
	}()

	select {
	case <-shell.Done():
		defer time.AfterFunc(goodbyeTimeout, func() { e.Stream.Close() }).Stop()
		_ = terminal.SetReadDeadline(time.Now())
		<-shown
		channel.Close()
		<-gone
		return shell.Exit(), e.box.Check()
	case <-gone:
	}
	if ctx.Err() != nil {
		e.box.Kill(shell.Tag, 0)
	} else {
		e.hangUp(terminal, shell)
	}
	return cutOff, e.box.Check()
}

func (e *execution) startShell(size wire.Terminal) (terminal *os.File, _ *sandbox.Process, _ error) {
	terminal, jobsEnd, err := e.box.OpenTerminal()
	if err != nil {
		return nil, nil, err
	}
	defer jobsEnd.Close()
	resize(terminal, size)
	c := e.command()
	c.Otherwise, c.Terminal = "sh", true
	c.Stdin, c.Stdout, c.Stderr = jobsEnd, jobsEnd, jobsEnd
	shell, err := e.box.Start(c)
	if err != nil {
		terminal.Close()
	}
	return terminal, shell, err
}

// hangUp takes the terminal away, as a dropped line does. The shell passes that on to its jobs.
func (e *execution) hangUp(terminal *os.File, shell *sandbox.Process) {
	terminal.Close()
	select {
	case <-shell.Done():
	case <-e.box.Done():
	case <-time.After(hangUpGrace):
		e.box.Signal(shell, unix.SIGKILL)
	}
}

// show copies what a terminal shows. Once its deadline has been set, it takes what is left and returns.
func show(to io.Writer, terminal *os.File) {
	const mostLeft = 128 << 10 // This is more than a terminal holds.
	if _, err := io.Copy(to, terminal); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	buf := make([]byte, 4096)
	for left := mostLeft; left > 0; {
		_ = terminal.SetReadDeadline(time.Now().Add(lastOutputTimeout))
		n, err := terminal.Read(buf)
		if _, writeErr := to.Write(buf[:n]); err != nil || writeErr != nil {
			return
		}
		left -= max(n, len(buf)/4) // A process that keeps writing a little must not hold the end up either.
	}
}

// followSize resizes the terminal as it is asked to, until the channel has been closed.
func followSize(terminal *os.File, requests <-chan *ssh.Request) {
	for request := range requests {
		var size wire.Terminal
		known := request.Type == wire.RequestResize && ssh.Unmarshal(request.Payload, &size) == nil
		if known {
			resize(terminal, size)
		}
		_ = request.Reply(known, nil)
	}
}

func resize(terminal *os.File, size wire.Terminal) {
	raw, _ := terminal.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.Rows), Col: uint16(size.Columns)})
	})
}
