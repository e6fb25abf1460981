// Package command resets a machine with a program of the operator's own.
package command

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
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
		return Program{}, fmt.Errorf("%w; give one executable file with no arguments, such as ./revert", err)
	}
	return Program{Path: path}, nil
}

// watchdog becomes the program, and leaves a shell beside it that kills their process
// group if the lifeline closes with nothing said. A driver that outlived us could
// revert the machine under the next host's job.
const watchdog = `(read -r _ <&3 || kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-`

// Reset runs the program, and returns the last line that it printed on stdout, which
// may name what the machine was reset to. If ctx ends or we die first, its process
// group is killed. What it leaves running when it exits is left alone.
func (p Program) Reset(ctx context.Context, machine string) (string, error) {
	// Files and not pipes, which would kill a VM that it starts at its next word.
	var output [2]*os.File
	for i := range output {
		f, err := os.CreateTemp("", "playpen-")
		if err != nil {
			return "", err
		}
		defer f.Close()
		output[i], _ = f, os.Remove(f.Name())
	}
	theirs, lifeline, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer theirs.Close()
	defer lifeline.Close()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", watchdog, "sh", p.Path, machine)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "PLAYPEN_MACHINE="+machine), output[0], output[1]
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirs}, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	_, _ = lifeline.WriteString("\n")
	stdout, stderr := tail(output[0]), tail(output[1])
	if err == nil {
		return strings.TrimSpace(stdout[strings.LastIndexByte(stdout, '\n')+1:]), nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if cmd.ProcessState.ExitCode() == 127 && strings.Contains(stderr, p.Path+": ") {
		stderr += " (is it saved with CRLF line ends?)"
	}
	return "", fmt.Errorf("%s: %w: %s", filepath.Base(p.Path), err, strings.Join(strings.Fields(cmp.Or(stderr, stdout)), " "))
}

// tail returns the end of what was written to f.
func tail(f *os.File) string {
	last := make([]byte, 1000)
	info, err := f.Stat()
	if err != nil {
		return ""
	}
	n, _ := f.ReadAt(last, max(0, info.Size()-int64(len(last))))
	return strings.TrimSpace(string(last[:n]))
}
