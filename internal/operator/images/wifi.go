package images

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"playpen/internal/cli/console"
	"playpen/internal/protocol/text"
)

// wifiPassword asks for the password of a network if stdin is a terminal, and otherwise reads it from there.
func wifiPassword(ctx context.Context, stdin io.Reader, prompt io.Writer, ssid string) (string, error) {
	var data []byte
	var err error
	if tty, ok := stdin.(*os.File); ok && console.IsTerminal(tty) {
		data, err = console.AskPassword(ctx, tty, prompt, "Password of "+ssid+" (none for an open network): ")
	} else {
		data, err = console.ReadUntilDone(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(stdin, 1024)) })
		if err == nil && len(data) == 0 {
			err = errors.New("standard input holds no Wi-Fi password; give it there, or an empty line for an open network")
		}
	}
	data, _ = text.Normalize(data)
	return strings.TrimSuffix(string(data), "\n"), err
}
