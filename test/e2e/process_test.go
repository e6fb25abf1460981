//go:build linux

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// waitLimit only ends a test that hangs. No test asserts on how long something took.
const waitLimit = 3 * time.Minute

// A process is a program that a test started. It is stopped when the test ends.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr output
	done           chan struct{}
	// waitLimit may be raised for slow work.
	waitLimit time.Duration
}

type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, done: make(chan struct{}), waitLimit: waitLimit}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		p.signal(syscall.SIGTERM)
		select {
		case <-p.done:
		case <-time.After(20 * time.Second):
			p.kill()
			t.Errorf("%s ignored SIGTERM", p)
		}
		if t.Failed() && (!p.cmd.ProcessState.Success() || strings.Count(p.stderr.String(), "\n") > 1) {
			t.Logf("%s\nstdout: %.2000s\nstderr: %.4000s", p, &p.stdout, &p.stderr)
		}
	})
	return p
}

func (p *process) String() string {
	return strings.Join(append([]string{filepath.Base(p.cmd.Path)}, p.cmd.Args[1:]...), " ")
}

func (p *process) signal(s os.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}

// stop ends the program as a service manager would.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.exits(0)
}

// wait returns the exit status.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(p.waitLimit):
		p.t.Fatalf("%s did not end", p)
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) exits(want int) *process {
	p.t.Helper()
	if got := p.wait(); got != want {
		p.t.Fatalf("%s: exit status %d, want %d", p, got, want)
	}
	return p
}

func (p *process) fails() *process {
	p.t.Helper()
	if p.wait() == 0 {
		p.t.Fatalf("%s succeeded", p)
	}
	return p
}

// prints checks the whole of stdout, once the program has ended.
func (p *process) prints(want string) *process {
	p.t.Helper()
	if p.wait(); p.stdout.String() != want {
		p.t.Fatalf("%s printed %.200q, want %.200q", p, p.stdout.String(), want)
	}
	return p
}

// line returns stdout without its last line end, once the program has succeeded.
func (p *process) line() string {
	p.t.Helper()
	return strings.TrimSuffix(p.exits(0).stdout.String(), "\n")
}

// says waits until stderr holds each text.
func (p *process) says(texts ...string) *process {
	p.t.Helper()
	for _, text := range texts {
		p.await(&p.stderr, text)
	}
	return p
}

// shows waits until stdout holds text.
func (p *process) shows(text string) *process {
	p.t.Helper()
	p.await(&p.stdout, text)
	return p
}

func (p *process) await(o *output, text string) {
	p.t.Helper()
	within(p.t, p.waitLimit, p.String()+" writes "+text, func() bool {
		select {
		case <-p.done:
			if !strings.Contains(o.String(), text) {
				p.t.Fatalf("%s ended without writing %q", p, text)
			}
		default:
		}
		return strings.Contains(o.String(), text)
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	within(t, waitLimit, what, holds)
}

func within(t *testing.T, limit time.Duration, what string, holds func() bool) {
	t.Helper()
	start := time.Now()
	for !holds() {
		if time.Since(start) > limit {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(min(5*time.Millisecond+time.Since(start)/10, time.Second))
	}
}

// running reports whether any process has marker in its command line.
func running(marker string) bool {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range lines {
		if line, _ := os.ReadFile(path); bytes.Contains(line, []byte(marker)) {
			return true
		}
	}
	return false
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
