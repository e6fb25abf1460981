//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func newTerminal(t *testing.T) (master, terminal *os.File) {
	t.Helper()
	master = must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))(t)
	t.Cleanup(func() { master.Close() })
	check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number := must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN))(t)
	return master, must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))(t)
}

// A screen is a process whose stdout and stderr are one terminal. All that it writes is in its stdout.
type screen struct {
	*process
	closed chan struct{}
}

func onTerminal(t *testing.T, cmd *exec.Cmd, env ...string) screen {
	t.Helper()
	master, terminal := newTerminal(t)
	defer terminal.Close()
	cmd.Stdout, cmd.Stderr, cmd.Env = terminal, terminal, append(cmd.Env, env...)
	s := screen{start(t, cmd), make(chan struct{})}
	go func() {
		defer close(s.closed)
		_, _ = io.Copy(&s.stdout, master) // It ends in an error, once the other side is closed.
	}()
	return s
}

// written returns all of it, once the program has succeeded.
func (s screen) written() string {
	s.t.Helper()
	s.exits(0)
	<-s.closed
	return s.stdout.String()
}

// leftOnScreen returns the lines that stay once carriage returns and erasures have had their effect.
func leftOnScreen(written string) (lines []string) {
	for line := range strings.SplitSeq(written, "\r\n") {
		lines = append(lines, strings.ReplaceAll(line[strings.LastIndex(line, "\r")+1:], "\x1b[K", ""))
	}
	return lines
}

func TestLargeTransfersHaveBarsOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	r.write("project/main.sh", "echo working; cp large copy")
	check(t, os.Truncate(r.path(r.write("project/large", "")), 64<<20))
	run := onTerminal(t, r.command("playpen", "run", "--wait", "5m", "--out", "out", "project"))
	run.shows("to connect") // So it follows the run before any of it is sent.
	m.start()
	written := run.written()
	for _, stage := range []string{"signing", "storing", "sending to laptop", "receiving from laptop", "saving outputs"} {
		if !strings.Contains(written, "\r"+stage+" [") {
			t.Errorf("no bar for %s in %q", stage, written)
		}
	}
	if left := strings.Join(leftOnScreen(written)[1:], "\n"); left != "working\nplaypen: 1 file (64 MiB) in out\n" {
		t.Errorf("the screen is left with %q", left)
	}
	if p := r.playpen("publish", "project").exits(0); p.stderr.String() != "" {
		t.Errorf("a pipe got %q", &p.stderr)
	}
	written = onTerminal(t, r.command("playpen-runner", "fetch", "project", "fetched"),
		"PLAYPEN_RUNNER_HOME="+string(m.home)).written()
	if !strings.Contains(written, "\rfetching [") || !strings.HasPrefix(leftOnScreen(written)[0], "project@sha256:") {
		t.Errorf("fetch wrote %q", written)
	}
}

func TestColourIsForTerminalsThatWantIt(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write("red.sh", `printf '\033[31mred\033[0m\n'`)
	for _, args := range [][]string{{"run", "red.sh"}, {"runs"}, {"--help"}} {
		written := onTerminal(t, r.command("playpen", args...), "NO_COLOR=").written()
		if !strings.Contains(written, "\x1b[0m") {
			t.Errorf("%s has no colour: %q", args, written)
		}
		if written := onTerminal(t, r.command("playpen", args...), "NO_COLOR=1").
			written(); strings.Contains(written, "\x1b[0m") {
			t.Errorf("%s ignores NO_COLOR: %q", args, written)
		}
	}
	if table := r.playpen("runs").line(); strings.Contains(table, "\x1b") {
		t.Errorf("a pipe got %q", table)
	}
}
