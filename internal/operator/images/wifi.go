package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"playpen/internal/cli/console"
	"playpen/internal/protocol/text"
)

// wifiPassword asks for the password of a network if stdin is a terminal, and otherwise reads it from there.
func wifiPassword(ctx context.Context, stdin io.Reader, prompt io.Writer, ssid string) (string, error) {
	read := func() ([]byte, error) {
		data, err := io.ReadAll(io.LimitReader(stdin, 1024))
		if err == nil && len(data) == 0 {
			err = errors.New("standard input holds no Wi-Fi password; give it there, or an empty line for an open network")
		}
		return data, err
	}
	if f, ok := stdin.(*os.File); ok && console.IsTerminal(f) {
		state, err := term.GetState(int(f.Fd()))
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(int(f.Fd()), state) }() // An interrupt would leave the echo off.
		fmt.Fprintf(prompt, "Password of %s (none for an open network): ", text.Line(ssid))
		defer fmt.Fprintln(prompt)
		read = func() ([]byte, error) { return term.ReadPassword(int(f.Fd())) }
	}
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		data, _ = text.Normalize(data)
		return strings.TrimSuffix(string(data), "\n"), err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
