package progress

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/text"
)

func TestABarSharesTheScreen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
		if err != nil {
			t.Fatal(err)
		}
		defer screen.Close()
		New(screen).Update("not a terminal", 1, 2)
		b := &Bar{terminal: screen, columns: func() int { return 50 }}
		fmt.Fprint(b.Beside(screen), "half a line")
		b.Update("up", 0, 4<<20)
		b.Update("up", 1, 4<<20)
		time.Sleep(2 * time.Second)
		b.Update("up", 1<<20, 4<<20)
		fmt.Fprintln(b.Beside(screen), "news")
		b.Update("down", 5, 0)
		b.Clear()
		b.Clear()
		want := "half a line\n\rup [          ] 0 B of 4.0 MiB\x1b[K\rup [==        ] 1.0 MiB of 4.0 MiB, 6s left\x1b[K" +
			eraseLine + "news\n\rdown  5 B\x1b[K" + eraseLine
		if got, _ := os.ReadFile(screen.Name()); string(got) != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

// A machine reports its own progress, so the figures may be anything.
func TestABarFitsWhateverItIsTold(t *testing.T) {
	figures := []int64{math.MinInt64, -1, 0, 1, 1 << 30, math.MaxInt64}
	for columns := 1; columns < 100; columns += 7 {
		for _, done := range figures {
			for _, total := range figures {
				b := &Bar{stage: "to 机器\x1b[2J", columns: func() int { return columns }}
				line := b.line(done, total, time.Hour)
				if text.Width(line) >= columns || strings.ContainsFunc(line, text.Active) {
					t.Errorf("%d of %d in %d columns: %q", done, total, columns, line)
				}
			}
		}
	}
}
