//go:build linux

package live

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// hangUpGrace is how long a shell has to end once its terminal has gone.
const hangUpGrace = 2 * time.Second

var cutOff = sandbox.Exit{
	Status: job.ExitPlaypen,
	Reason: "the connection to the shell was cut; what it had started with nohup or setsid is still running",
}

// A shell is the process with our ends of its input and output. Those are one terminal, or else two pipes.
type shell struct {
	*sandbox.Process
	input, output *os.File
}

func (s shell) hasTerminal() bool { return s.input == s.output }

func (s shell) close() {
	s.input.Close()
	s.output.Close()
}

// serveShell runs a shell for the tunnel's first stream, and logs all that it shows.
func (e *execution) serveShell(ctx context.Context, tunnel *wire.Tunnel) (sandbox.Exit, error) {
	stream := tunnel.Accept()
	if stream == nil {
		return cutOff, nil
	}
	go func() {
		for other := tunnel.Accept(); other != nil; other = tunnel.Accept() {
			other.CloseBecause("the job was signed for one shell")
		}
	}()
	sh, err := e.startShell(tunnel)
	if err != nil {
		return sandbox.Exit{}, err
	}
	defer sh.close()
	go func() {
		if _, err := io.Copy(sh.input, stream); err == nil && !sh.hasTerminal() {
			sh.input.Close()
		}
	}()
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		show(io.MultiWriter(e.stdout(), stream), sh.output)
	}()

	exit := cutOff
	select {
	case <-sh.Done():
		exit = sh.Exit()
		_ = sh.output.SetReadDeadline(time.Now())
		<-shown
		sh.close()
		stream.CloseWrite()
		<-stream.Ended() // The other side closes it once it has taken the last output.
	case <-stream.Ended():
		if ctx.Err() == nil {
			e.hangUp(sh)
		}
	}
	if ctx.Err() != nil {
		e.box.Kill(sh.Tag, 0)
	}
	sh.close()
	<-shown
	return exit, e.box.Check()
}

// startShell starts it on a terminal if the other side has told the size of its own, and otherwise on pipes.
func (e *execution) startShell(tunnel *wire.Tunnel) (sh shell, err error) {
	c := e.command()
	c.Stdin, c.Stdout = nil, nil
	select {
	case size := <-tunnel.Sizes():
		if sh.input, c.Stdin, err = e.box.OpenTerminal(); err == nil {
			sh.output, c.Stdout, c.Terminal = sh.input, c.Stdin, true
			resize(sh.input, size)
			go followSize(sh.input, tunnel)
		}
	default:
		var inputErr, outputErr error
		c.Stdin, sh.input, inputErr = jobPipe()
		sh.output, c.Stdout, outputErr = jobPipe()
		err = errors.Join(inputErr, outputErr)
	}
	if err == nil {
		c.Otherwise, c.Stderr = "sh", c.Stdout
		sh.Process, err = e.box.Start(c)
	}
	c.Stdin.Close()
	c.Stdout.Close()
	if err != nil {
		sh.close()
	}
	return sh, err
}

// jobPipe returns a pipe that belongs to the job, which can therefore open it as /dev/stdin or /dev/stdout.
func jobPipe() (r, w *os.File, err error) {
	if r, w, err = os.Pipe(); err == nil {
		err = w.Chown(sandbox.Owner())
	}
	return r, w, err
}

// hangUp takes the terminal away, as a dropped line does. The shell passes that on to its jobs.
func (e *execution) hangUp(sh shell) {
	if sh.hasTerminal() {
		sh.close()
	} else { // Its input stays open for now. At the end of that, it would run a line of which only half has come.
		e.box.HangUp(sh.Process)
	}
	select {
	case <-sh.Done():
	case <-e.box.Done():
	case <-time.After(hangUpGrace):
		e.box.Signal(sh.Process, unix.SIGKILL)
	}
}

// show copies a shell's output. Once the deadline of that has been set, it takes what is left and returns. It does not
// wait for the end, since a process that the shell has left may keep the output open, and may keep writing.
func show(to io.Writer, output *os.File) {
	const mostLeft = 1 << 20 // No terminal or pipe holds more.
	if _, err := io.Copy(to, output); !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	raw, _ := output.SyscallConn()
	buf := make([]byte, wire.MaxChunk)
	for left := mostLeft; left > 0; {
		n := 0
		_ = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buf) }) // This does not block.
		if n <= 0 {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
		left -= max(n, 1024)
	}
}

// followSize resizes the terminal as it is asked to, until the tunnel has ended.
func followSize(terminal *os.File, tunnel *wire.Tunnel) {
	for {
		select {
		case size := <-tunnel.Sizes():
			resize(terminal, size)
		case <-tunnel.Ended():
			return
		}
	}
}

func resize(terminal *os.File, size wire.Terminal) {
	raw, _ := terminal.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}
