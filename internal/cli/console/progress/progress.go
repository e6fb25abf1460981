// Package progress draws a progress bar with the time left, on one line of a terminal.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"playpen/internal/protocol/text"
)

const (
	redraw    = 100 * time.Millisecond
	eraseLine = "\r\x1b[K"
)

// A Bar shows one stage of work at a time. It is safe for concurrent use.
type Bar struct {
	terminal io.Writer
	columns  func() int

	mu           sync.Mutex
	stage        string
	first        int64 // What was done when the stage was first seen.
	began, drawn time.Time
	// visible says that the bar is on the screen, and midLine that other text ends the last line.
	visible, midLine bool
}

// New returns a Bar that draws on w if that is a terminal, and otherwise does nothing.
func New(w io.Writer) *Bar {
	f, ok := w.(interface{ Fd() uintptr })
	if !ok || !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return &Bar{}
	}
	return &Bar{terminal: w, columns: func() int {
		if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
			return columns
		}
		return 80
	}}
}

// Update says how many bytes of a stage are done. A total of 0 is unknown, and no stage clears the bar.
func (b *Bar) Update(stage string, done, total int64) {
	if b.terminal == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if stage != b.stage {
		b.stage, b.first, b.began = stage, done, now
	} else if stage == "" || now.Sub(b.drawn) < redraw {
		return
	}
	if stage == "" {
		b.erase()
		return
	}
	if b.midLine {
		fmt.Fprintln(b.terminal)
	}
	fmt.Fprint(b.terminal, "\r"+b.line(done, total, now.Sub(b.began))+"\x1b[K")
	b.drawn, b.visible, b.midLine = now, true, false
}

// line leaves the last column empty, because a line that has wrapped cannot be erased.
func (b *Bar) line(done, total int64, spent time.Duration) string {
	room, stage := b.columns()-1, text.Line(b.stage)
	if total <= 0 {
		return text.Fit(stage+"  "+text.Size(done), room)
	}
	done = min(max(done, 0), total)
	figures := text.Size(done) + " of " + text.Size(total)
	left := spent.Seconds() * float64(total-done) / float64(done-b.first)
	if spent >= time.Second && done > b.first && left < 1e6 {
		figures += ", " + text.Duration(time.Duration(left+0.5)*time.Second) + " left"
	}
	const widestFigures = len(" [] 1023 MiB of 1023 MiB, 59m59s left")
	if cells := min(room-text.Width(stage)-widestFigures, 30); cells >= 5 {
		full := int(float64(cells) * float64(done) / float64(total))
		stage += " [" + strings.Repeat("=", full) + strings.Repeat(" ", cells-full) + "]"
	}
	return text.Fit(stage+" "+figures, room)
}

// Clear takes the bar off the screen. Call it before printing, unless the writer came from Beside.
func (b *Bar) Clear() { b.Update("", 0, 0) }

func (b *Bar) erase() {
	if b.visible {
		fmt.Fprint(b.terminal, eraseLine)
		b.visible = false
	}
}

// Beside returns a writer to the terminal f that never mixes its text with the bar.
func (b *Bar) Beside(f *os.File) io.Writer { return beside{b, f} }

type beside struct {
	bar  *Bar
	file *os.File
}

func (s beside) Fd() uintptr { return s.file.Fd() }

func (s beside) Write(p []byte) (int, error) {
	s.bar.mu.Lock()
	defer s.bar.mu.Unlock()
	if len(p) > 0 {
		s.bar.erase()
		s.bar.midLine = p[len(p)-1] != '\n'
	}
	return s.file.Write(p)
}
