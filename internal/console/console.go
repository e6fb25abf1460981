// Package console is how the commands talk to people and to scripts: errors, exit
// codes, tables and JSON. All text that passes through it is made safe for a terminal.
package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"playpen/internal/text"
)

// JSONFlag is the --json flag of every command that reports.
func JSONFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print one JSON document"}
}

// Say prints one line of the program's own words on stderr.
func Say(c *cli.Context, format string, args ...any) {
	fmt.Fprintf(c.App.ErrWriter, "%s: %s\n", c.App.Name, text.Line(fmt.Sprintf(format, args...)))
}

// Sayer returns Say for packages that take a function to speak through.
func Sayer(c *cli.Context) func(format string, args ...any) {
	return func(format string, args ...any) { Say(c, format, args...) }
}

// Logger returns a Sayer for a program that keeps running, with the time on each line.
func Logger(c *cli.Context) func(format string, args ...any) {
	l := log.New(c.App.ErrWriter, "", log.LstdFlags)
	return func(format string, args ...any) { l.Print(text.Line(fmt.Sprintf(format, args...))) }
}

// Print prints one line of a result on stdout.
func Print(c *cli.Context, format string, args ...any) error {
	_, err := fmt.Fprintln(c.App.Writer, text.Line(fmt.Sprintf(format, args...)))
	return err
}

// Report prints v as JSON under --json, and otherwise one line.
func Report(c *cli.Context, v any, format string, args ...any) error {
	if c.Bool("json") {
		return JSON(c, v)
	}
	return Print(c, format, args...)
}

// JSON prints v as one document on stdout.
func JSON(c *cli.Context, v any) error {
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
	_, err := safe.WriteTo(c.App.Writer)
	return err
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(interface{ Fd() uintptr })
	return ok && term.IsTerminal(int(f.Fd()))
}

// colourful reports whether w takes colours. See no-color.org.
func colourful(w io.Writer) bool {
	return IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
