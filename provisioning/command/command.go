// Package command resets a machine with a program of the operator's own.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// A Program is the absolute path of an executable. It gets the machine's name as its
// one argument and in $PLAYPEN_MACHINE, through no shell.
type Program struct {
	Path string `json:"path"`
}

// Find looks name up as a shell would.
func Find(name string) (Program, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return Program{}, fmt.Errorf("%w; give one executable file, with no arguments, and put those in a script", err)
	}
	return Program{Path: path}, nil
}

// Reset runs the program, and returns the last line that it printed on stdout, which
// may name what the machine was reset to. If ctx ends, its process group is killed.
func (p Program) Reset(ctx context.Context, machine string) (string, error) {
	cmd := exec.CommandContext(ctx, p.Path, machine)
	var stdout, stderr tail
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "PLAYPEN_MACHINE="+machine), &stdout, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second // It may leave a VM running that has its pipes.
	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		lines := strings.Split(strings.TrimSpace(string(stdout)), "\n")
		return strings.TrimSpace(lines[len(lines)-1]), nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, syscall.ENOEXEC), errors.Is(err, os.ErrNotExist):
		return "", fmt.Errorf("%w; check that it is there, and starts with a #! line that has no CRLF or byte-order mark", err)
	}
	if len(stderr) == 0 {
		stderr = stdout
	}
	return "", fmt.Errorf("%s: %w: %s", filepath.Base(p.Path), err, strings.Join(strings.Fields(string(stderr)), " "))
}

// A tail keeps the last that is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 1000
	*t = append(*t, p[max(0, len(p)-keep):]...)
	*t = (*t)[max(0, len(*t)-keep):]
	return len(p), nil
}
