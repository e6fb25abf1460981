package console

import (
	"bytes"
	"io"
	"os"
	"sync"
)

// A Window shows an untrusted shell, and the program's own notices in between. It is safe for concurrent use.
// As with JobOutput, a pipe or a file gets the exact bytes.
type Window struct {
	stdout, stderr io.Writer

	mu sync.Mutex
	// screen is nil unless stdout is a terminal.
	screen       *screenFilter
	used, closed bool
}

// NewWindow returns a Window that has not touched the terminal yet.
func NewWindow(stdout, stderr io.Writer) *Window {
	w := &Window{stdout: stdout, stderr: stderr}
	if IsTerminal(stdout) {
		w.screen = newScreenFilter()
	}
	return w
}

// Write shows the shell's output.
func (w *Window) Write(p []byte) (int, error) {
	if w.screen == nil {
		return w.stdout.Write(p)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return 0, os.ErrClosed
	}
	w.used = true
	_, err := w.stdout.Write(w.screen.filter(p))
	return len(p), err
}

// Close undoes all that the shell has done to the terminal, and shows no more of it. Notices still work.
func (w *Window) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.used {
		_, _ = io.WriteString(w.stdout, w.screen.restore())
	}
	w.used, w.closed = false, true
}

// Notices returns a stderr whose lines are readable while the terminal is raw. It does not filter them.
func (w *Window) Notices() io.Writer {
	if !IsTerminal(w.stderr) {
		return w.stderr
	}
	return notices{w}
}

type notices struct{ window *Window }

// Fd lets IsTerminal see the terminal behind it.
func (n notices) Fd() uintptr { return n.window.stderr.(interface{ Fd() uintptr }).Fd() }

func (n notices) Write(p []byte) (int, error) {
	w := n.window
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n"))
	if w.used && len(p) > 0 {
		lines = append([]byte(w.screen.freshLine()), lines...)
		w.screen.midLine = !bytes.HasSuffix(p, []byte("\n"))
	}
	_, err := w.stderr.Write(lines)
	return len(p), err
}
