package console

import (
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"playpen/internal/protocol/text"
)

// List prints items as a JSON array under --json, and otherwise as a table. Tabs separate the column names in header.
// If there are no items, it says the sentence in empty.
func List[T any](c *cli.Context, items []T, empty, header string, row func(T) []string) error {
	switch {
	case c.Bool("json"):
		return For(c).JSON(append([]T{}, items...))
	case len(items) == 0:
		Say(c, "%s", empty)
		return nil
	}
	rows := [][]string{strings.Split(header, "\t")}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return For(c).Table(rows)
}

// Table prints rows on stdout in aligned columns. A first row in capitals is a header.
func (p Printer) Table(rows [][]string) error {
	if len(rows) == 0 {
		return nil
	}
	l := layout{colour: colourful(p.Stdout), columns: terminalColumns(p.Stdout)}
	if first := strings.Join(rows[0], ""); first == strings.ToUpper(first) {
		l.header = rows[0]
	}
	_, err := io.WriteString(p.Stdout, strings.Join(l.lines(rows), "\n")+"\n")
	return err
}

// terminalColumns returns the width of the terminal that w writes to, or 0 if it is not one.
func terminalColumns(w io.Writer) int {
	f, ok := w.(interface{ Fd() uintptr })
	if !ok {
		return 0
	}
	columns, _, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0
	}
	return columns
}

// A layout formats a table. Under a header, numbers are aligned to the right, a STATE
// has its colour, and a COMMAND that comes last is cut to fit the terminal's columns.
type layout struct {
	header  []string
	colour  bool
	columns int
}

func (l layout) lines(rows [][]string) (lines []string) {
	figure := regexp.MustCompile(`^(-|[0-9]+|[0-9.]+ [KMGT]?i?B|([0-9.]+(ms|[hms]))+)$`)
	var widths []int
	var figures []bool
	for n, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths, figures = append(widths, 0), append(figures, i > 0 && i < len(l.header))
			}
			widths[i] = max(widths[i], text.Width(text.Line(cell)))
			figures[i] = figures[i] && (n == 0 || figure.MatchString(cell))
		}
	}
	for n, row := range rows {
		line, used := "", 0
		for i, cell := range row {
			cell = text.Line(cell)
			if i == len(l.header)-1 && l.header[i] == "COMMAND" && l.columns > 0 {
				cell = text.Fit(cell, max(l.columns-used, 16))
			}
			shown, padding := paint(l.colour, l.style(n, i, cell), cell), strings.Repeat(" ", widths[i]-text.Width(cell))
			used += widths[i] + 2
			if figures[i] {
				line += padding + shown + "  "
			} else {
				line += shown + padding + "  "
			}
		}
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return lines
}

const bold, red, green, yellow = "1", "31", "32", "33"

func (l layout) style(row, column int, cell string) string {
	switch {
	case row == 0 && l.header != nil:
		return bold
	case column != slices.Index(l.header, "STATE"):
		return ""
	}
	switch cell {
	case "succeeded", "idle":
		return green
	case "queued", "running", "uploading", "busy", "resetting":
		return yellow
	case "failed", "timed_out", "out_of_memory", "out_of_disk", "refused", "lost", "offline", "quarantined":
		return red
	}
	return ""
}

func paint(colour bool, style, s string) string {
	if !colour || style == "" {
		return s
	}
	return "\x1b[" + style + "m" + s + "\x1b[0m"
}
