package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/text"
)

// A Printer is where one command's words and results go. Packages take it, so that they know nothing of flags.
type Printer struct {
	// Program starts each line that is said.
	Program        string
	Stdout, Stderr io.Writer
	// AsJSON says that results are to be printed as JSON.
	AsJSON bool
}

// For returns the Printer of a command.
func For(c *cli.Context) Printer {
	return Printer{Program: c.App.Name, Stdout: c.App.Writer, Stderr: c.App.ErrWriter, AsJSON: c.Bool("json")}
}

// Say prints one line of the program's own words on stderr.
func (p Printer) Say(format string, args ...any) {
	fmt.Fprintf(p.Stderr, "%s: %s\n", p.Program, text.Line(fmt.Sprintf(format, args...)))
}

// Note is Say for a line that is complete.
func (p Printer) Note(line string) { p.Say("%s", line) }

// SayFew says the first few lines, and where to find the others.
func (p Printer) SayFew(lines []string, whereMore string) {
	const few = 5
	for _, line := range lines[:min(len(lines), few)] {
		p.Note(line)
	}
	if len(lines) > few {
		p.Say("and %d more; %s", len(lines)-few, whereMore)
	}
}

// Print prints one line of a result on stdout.
func (p Printer) Print(format string, args ...any) error {
	_, err := fmt.Fprintln(p.Stdout, text.Line(fmt.Sprintf(format, args...)))
	return err
}

// Report prints v if JSON is wanted, and otherwise one line.
func (p Printer) Report(v any, format string, args ...any) error {
	if p.AsJSON {
		return p.JSON(v)
	}
	return p.Print(format, args...)
}

// JSON prints v as one document on stdout.
func (p Printer) JSON(v any) error {
	var doc, safe bytes.Buffer
	enc := json.NewEncoder(&doc)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(v); err != nil {
		return err
	}
	// JSON lets C1 controls and bidirectional marks through; a terminal acts on them.
	for _, r := range doc.String() {
		if r != '\n' && text.Active(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := safe.WriteTo(p.Stdout)
	return err
}
