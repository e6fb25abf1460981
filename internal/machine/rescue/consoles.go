package rescue

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/protocol/text"
)

// consoles are the screen and the serial port together, since nobody knows which of them a person is watching.
type consoles []screen

type screen struct {
	out io.Writer
	bar *progress.Bar
}

func openConsoles() (all consoles) {
	for _, path := range []string{"/dev/tty1", "/dev/ttyS0"} {
		// Most laptops have the name of a serial port, but no port.
		if f, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOCTTY, 0); err == nil && console.IsTerminal(f) {
			bar := progress.New(f)
			all = append(all, screen{bar.Beside(f), bar})
		}
	}
	return all
}

// Write never fails, as a restore must not depend on being seen.
func (all consoles) Write(p []byte) (int, error) {
	for _, s := range all {
		_, _ = s.out.Write(p)
	}
	return len(p), nil
}

// Update draws progress.
func (all consoles) Update(stage string, done, total int64) {
	for _, s := range all {
		s.bar.Update(stage, done, total)
	}
}

// say prints a line, over the menu's prompt if that is there.
func (all consoles) say(format string, args ...any) {
	fmt.Fprintf(all, "\r\x1b[K%s\n", text.Line(fmt.Sprintf(format, args...)))
}

func (all consoles) printer() console.Printer {
	return console.Printer{Program: "playpen-reimage", Stdout: all, Stderr: all}
}
