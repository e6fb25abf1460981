package console

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

// YesFlag is the --yes flag of every command that asks before it destroys something.
func YesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Aliases: []string{"y"}, Usage: "do not ask first"}
}

// ShouldAsk reports whether there is a person to see a question and answer it, who has not passed --yes.
func ShouldAsk(c *cli.Context) bool {
	return !c.Bool("yes") && readsTerminal(c) && IsTerminal(c.App.ErrWriter)
}

// Confirm asks on stderr whether to go on, and returns an error unless stdin says yes.
// The error tells what has therefore not happened, as in "nothing was written".
func Confirm(c *cli.Context, otherwise string) error {
	fmt.Fprint(c.App.ErrWriter, "Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(io.LimitReader(c.App.Reader, 256)).ReadString('\n')
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-c.Done():
	}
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
