//go:build linux

// Package e2e tests the real programs as separate processes, as their users run them.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// bin holds the programs under test. Every user can run them.
var bin string

// cleanups run after all tests, for fixtures that several share.
var cleanups []func()

func TestMain(m *testing.M) {
	status := 1
	if err := build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	for _, cleanup := range cleanups {
		cleanup()
	}
	_ = os.RemoveAll(bin)
	os.Exit(status)
}

func build() (err error) {
	if bin, err = os.MkdirTemp("", "playpen-bin-"); err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-trimpath", "-o", bin, "playpen/cmd/...")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	for _, name := range []string{"serve", "runner", "reimage"} {
		if err := os.Rename(filepath.Join(bin, name), filepath.Join(bin, "playpen-"+name)); err != nil {
			return err
		}
	}
	return os.Chmod(bin, 0o755)
}
