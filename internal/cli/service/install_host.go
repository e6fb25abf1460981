package service

import (
	"context"
	"fmt"
	"os"
	"time"

	"playpen/internal/cli/home"
)

// InstallHost has m run this very program for the folder h, with today's $PATH, and waits until serving says that
// it answers. It returns the file that it wrote, and a command that shows the log.
func InstallHost(ctx context.Context, m Manager, h home.Host, serving func() bool) (file, log string, _ error) {
	if _, err := h.Config(); err != nil { // A mistake in the settings is reported here, and not in a log.
		return "", "", err
	}
	if serving() && !m.Running(ctx) {
		return "", "", fmt.Errorf("playpen-serve is already running for %s, and not as a service; "+
			"stop it, and install again", h)
	}
	program, err := home.Self()
	if err != nil {
		return "", "", err
	}
	host := Host{Program: program, Dir: string(h), Path: os.Getenv("PATH")}
	if file, err = m.Install(ctx, host); err != nil {
		return "", "", err
	}
	for start := time.Now(); !serving(); time.Sleep(100 * time.Millisecond) {
		if ctx.Err() != nil || time.Since(start) > 30*time.Second {
			return "", "", fmt.Errorf("the service is installed, but does not answer; `%s` says why", m.Log(host))
		}
	}
	return file, m.Log(host), nil
}
