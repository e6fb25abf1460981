package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// The descriptors that QEMU inherits, after the watchdog's pipe.
const (
	monitorFD = 4
	portFD    = 5
	extraFD   = 6
)

// watchdog execs QEMU, and leaves a shell beside it that kills their process group when the
// pipe on descriptor 3 closes. So QEMU dies with us, however we die, on any system.
const watchdog = `(read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 4<&- 5<&- 6<&- & exec "$@" 3<&-`

// A process is one QEMU.
type process struct {
	alive         *os.File // The write end of the watchdog's pipe.
	monitor, port *net.UnixConn
	replies       *json.Decoder
	greeted       bool
	// stderr is what QEMU prints, and console what the guest prints.
	stderr, console tail
	exited          chan struct{}
}

// launch starts QEMU in dir, where its overlay goes too.
func launch(dir string, args []string, extra *os.File) (_ *process, err error) {
	p := &process{exited: make(chan struct{})}
	theirs := make([]*os.File, 3)
	defer func() {
		for _, f := range theirs {
			f.Close()
		}
		if err != nil {
			p.release()
		}
	}()
	if theirs[0], p.alive, err = os.Pipe(); err != nil {
		return nil, err
	}
	if p.monitor, theirs[1], err = socketPair(); err != nil {
		return nil, err
	}
	if p.port, theirs[2], err = socketPair(); err != nil {
		return nil, err
	}
	cmd := exec.Command("/bin/sh", append([]string{"-c", watchdog, "sh", program}, args...)...)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = dir, append(os.Environ(), "TMPDIR="+dir), append(theirs, extra)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.console, &p.stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.replies = json.NewDecoder(io.LimitReader(p.monitor, 64<<20))
	go func() {
		_ = cmd.Wait()
		p.release()
		close(p.exited)
	}()
	return p, nil
}

func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "qemu"), os.NewFile(uintptr(fds[1]), "qemu")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, theirs, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

func (p *process) release() {
	p.alive.Close()
	for _, conn := range []*net.UnixConn{p.monitor, p.port} {
		if conn != nil {
			conn.Close()
		}
	}
}

func (p *process) stop() {
	p.alive.Close()
	<-p.exited
}

// drive runs steps that wait on QEMU. If they fail or ctx ends, it stops QEMU and says why.
func (p *process) drive(ctx context.Context, steps func() error) error {
	unwatch := context.AfterFunc(ctx, p.stop)
	err := steps()
	if unwatch() && err == nil {
		return nil
	}
	p.stop()
	said, console := brief(withoutWarnings(p.stderr.text())), brief(p.console.text())
	switch {
	case ctx.Err() != nil && err != nil:
		return fmt.Errorf("%w: %w (its console ends %q)", context.Cause(ctx), err, console)
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case said != "":
		return errors.New(said)
	}
	return fmt.Errorf("%w (its console ends %q)", err, console)
}

// call sends a command of the QEMU Machine Protocol, with any descriptors, and reads its result.
func (p *process) call(command string, arguments, result any, fds ...int) error {
	if !p.greeted {
		p.greeted = true
		if err := p.call("qmp_capabilities", nil, nil); err != nil {
			return err
		}
	}
	request, err := json.Marshal(struct {
		Execute   string `json:"execute"`
		Arguments any    `json:"arguments,omitempty"`
	}{command, arguments})
	var rights []byte
	if len(fds) > 0 {
		rights = syscall.UnixRights(fds...)
	}
	if err == nil {
		_, _, err = p.monitor.WriteMsgUnix(request, rights, nil)
	}
	for err == nil {
		var reply struct { // The greeting and events have neither.
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		err = p.replies.Decode(&reply)
		switch {
		case reply.Error != nil:
			err = errors.New(reply.Error.Desc)
		case reply.Return != nil && result != nil:
			return json.Unmarshal(reply.Return, result)
		case reply.Return != nil:
			return nil
		}
	}
	return fmt.Errorf("QEMU's %s: %w", command, err)
}

func (p *process) awaitStatus(query, want string) error {
	for ; ; time.Sleep(2 * time.Millisecond) {
		var got struct{ Status string }
		if err := p.call(query, nil, &got); err != nil || got.Status == want {
			return err
		}
		if got.Status == "failed" {
			return errors.New("QEMU could not move the guest's memory")
		}
	}
}

// A tail keeps the last that is written to it. A guest can write without end.
type tail struct {
	mu   sync.Mutex
	last []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 16 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, p[max(0, len(p)-keep):]...)
	t.last = t.last[max(0, len(t.last)-keep):]
	return len(p), nil
}

func (t *tail) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.last)
}

// brief returns the end of s as one line, for an error message.
func brief(s string) string {
	const most = 400
	end := strings.ToValidUTF8(s[max(0, len(s)-most):], "")
	return strings.Join(strings.Fields(end), " ")
}

// withoutWarnings drops QEMU's warnings. It prints them when a start works too, so they explain no failure.
func withoutWarnings(said string) string {
	var kept strings.Builder
	inWarning := false
	for line := range strings.Lines(said) {
		// A message starts with the program's name, and may go on over more lines.
		if strings.HasPrefix(line, "qemu") {
			inWarning = strings.Contains(line, ": warning: ") || strings.Contains(line, ": info: ")
		}
		if !inWarning {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
