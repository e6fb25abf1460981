// Package progress draws a progress bar with the time left. It is apart from
// console so that only the commands that draw one link the library.
package progress

import (
	"io"
	"os"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// A Bar shows one stage of work at a time. It is not safe for concurrent use.
type Bar struct {
	terminal io.Writer
	stage    string
	screen   *mpb.Progress
	bar      *mpb.Bar
}

// New returns a Bar that draws on w if that is a terminal, and otherwise does nothing.
func New(w io.Writer) *Bar {
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		return &Bar{terminal: w}
	}
	return &Bar{}
}

// Update says how many bytes of a stage are done. A total of 0 is unknown.
func (b *Bar) Update(stage string, done, total int64) {
	if b.terminal == nil {
		return
	}
	if stage != b.stage {
		b.Clear()
		figures := []decor.Decorator{decor.Current(decor.SizeB1024(0), "% .1f")}
		if total > 0 {
			figures = append(figures, decor.Total(decor.SizeB1024(0), " of % .1f, "), decor.AverageETA(decor.ET_STYLE_GO), decor.Name(" left"))
		}
		b.stage, b.screen = stage, mpb.New(mpb.WithOutput(b.terminal))
		b.bar = b.screen.AddBar(total, mpb.BarRemoveOnComplete(), mpb.PrependDecorators(decor.Name(stage)), mpb.AppendDecorators(figures...))
	}
	b.bar.SetCurrent(done)
}

// Clear takes the bar off the screen. Call it before printing anything else.
func (b *Bar) Clear() {
	if b.screen != nil {
		b.bar.Abort(true)
		b.screen.Wait()
		b.stage, b.screen = "", nil
	}
}
