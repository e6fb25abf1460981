package console

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"playpen/internal/protocol/text"
)

// YesFlag is the --yes flag of every command that asks before it destroys something.
func YesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask for confirmation"}
}

// ShouldAsk reports whether there is a person to see a question and answer it, who has not passed --yes.
func ShouldAsk(c *cli.Context) bool {
	return !c.Bool("yes") && readsTerminal(c) && IsTerminal(c.App.ErrWriter)
}

// Confirm asks on stderr whether to go on, and returns an error unless stdin says yes.
// The error tells what has therefore not happened, as in "nothing was written".
func Confirm(c *cli.Context, otherwise string) error {
	fmt.Fprint(c.App.ErrWriter, "Go on? [y/N] ")
	line, _ := ReadUntilDone(c.Context, func() ([]byte, error) {
		return bufio.NewReader(io.LimitReader(c.App.Reader, 256)).ReadBytes('\n')
	})
	answer := string(line)
	echoedNewline := readsTerminal(c) && strings.HasSuffix(answer, "\n")
	if !echoedNewline {
		fmt.Fprintln(c.App.ErrWriter)
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	if answer != "y" && answer != "yes" {
		return fmt.Errorf("not confirmed, so %s; answer y, or pass --yes", otherwise)
	}
	return nil
}

func readsTerminal(c *cli.Context) bool {
	w, ok := c.App.Reader.(io.Writer)
	return ok && IsTerminal(w)
}

// AskPassword writes prompt to w, and reads a line from the terminal tty with the echo off.
// The echo comes back even if ctx ends first.
func AskPassword(ctx context.Context, tty *os.File, w io.Writer, prompt string) ([]byte, error) {
	fd := int(tty.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	defer func() { _ = term.Restore(fd, state) }()
	fmt.Fprint(w, text.Line(prompt))
	defer fmt.Fprintln(w)
	return ReadUntilDone(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
}

// ReadUntilDone calls read, which may block for ever, and abandons it when ctx ends.
func ReadUntilDone(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
