//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// onTerminal starts playpen with a terminal as its stdout and stderr, and returns what waits for all that it shows.
func (r *rig) onTerminal(args ...string) (shown func() string) {
	screen := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))(r.t)
	r.t.Cleanup(func() { screen.Close() })
	check(r.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	line := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN))(r.t)),
		os.O_RDWR|unix.O_NOCTTY, 0))(r.t)
	defer line.Close()
	cmd := r.command("playpen", args...)
	cmd.Stdout, cmd.Stderr = line, line
	p, all := start(r.t, cmd), make(chan []byte, 1)
	go func() {
		data, _ := io.ReadAll(screen)
		all <- data
	}()
	return func() string {
		p.wait()
		return string(<-all)
	}
}

func TestHostileLogCannotDriveATerminal(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	p := r.join("laptop").puppet()
	live := r.onTerminal("run", r.write("s.sh", honest))
	// It writes the clipboard, clears the screen and asks the terminal to type.
	const log = "\x1b[31mred\x1b]52;c;cm0K\a\x1b[2J\u009b6n\x1bP$q\x1b\\ end\n"
	report := reportOf("out", "x")
	p.started()
	for _, stream := range job.Streams {
		for i := range len(log) {
			m := wire.New(wire.OpLog, p.run, wire.Log{Stream: stream, Offset: int64(i)})
			m.Data = []byte{log[i]}
			check(t, p.Call(t.Context(), m, nil))
		}
		report.Logs[stream] = storage.RefOf([]byte(log))
	}
	check(t, p.Put(t.Context(), p.report(report), 1, strings.NewReader("x")))
	check(t, p.call(wire.OpFinish, nil, nil))
	for _, shown := range []string{live(), r.onTerminal("logs", "last")()} {
		for _, code := range []string{"\x1b]", "\a", "\x1b[2J", "\u009b", "\x1bP"} {
			if strings.Contains(shown, code) || strings.Count(shown, "\x1b[31m") != 2 {
				t.Fatalf("the terminal got %q", shown)
			}
		}
	}
	r.playpen("logs", "last").prints(log)
}
