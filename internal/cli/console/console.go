// Package console is how the commands talk to people and to scripts: errors, exit
// codes, tables and JSON. All text that passes through it is made safe for a terminal.
package console

import (
	"fmt"
	"io"
	"log"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"playpen/internal/protocol/text"
)

// JSONFlag is the --json flag of every command that reports.
func JSONFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print the result as one JSON document"}
}

// Say is Printer.Say for a command.
func Say(c *cli.Context, format string, args ...any) { For(c).Say(format, args...) }

// Logger returns a function like Printer.Say for a program that keeps running, with the time on each line.
func Logger(c *cli.Context) func(format string, args ...any) {
	l := log.New(c.App.ErrWriter, "", log.LstdFlags)
	return func(format string, args ...any) { l.Print(text.Line(fmt.Sprintf(format, args...))) }
}

// Print is Printer.Print for a command.
func Print(c *cli.Context, format string, args ...any) error { return For(c).Print(format, args...) }

// Report is Printer.Report for a command.
func Report(c *cli.Context, v any, format string, args ...any) error {
	return For(c).Report(v, format, args...)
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
