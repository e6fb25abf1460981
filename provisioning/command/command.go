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

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
)

// Driver runs a program that gets the machine's name as its one argument and in $PLAYPEN_MACHINE, through no shell.
type Driver struct{}

// A program is the driver's settings: the absolute path of an executable.
type program struct {
	Path string `json:"path"`
}

// Name implements driver.Driver.
func (Driver) Name() string { return "command" }

// Flags implements driver.Driver.
func (Driver) Flags() []cli.Flag {
	return []cli.Flag{&cli.StringFlag{
		Name: "command", Category: "command", Usage: "a `PROGRAM` that resets the machine named by its argument",
	}}
}

// Check looks the program up as a shell would.
func (Driver) Check(_ context.Context, _ driver.Machine, flags driver.Flags) (driver.Checked, error) {
	if err := flags.Require("command"); err != nil {
		return driver.Checked{}, err
	}
	path, err := exec.LookPath(flags["command"].(string))
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return driver.Checked{}, fmt.Errorf("%w; give one executable file with no arguments, such as ./revert", err)
	}
	return driver.Checked{Settings: program{path}}, nil
}

// Reset runs the program. The last line that it prints on stdout may name what the machine was reset to.
func (Driver) Reset(ctx context.Context, m driver.Machine) (driver.Fresh, error) {
	var p program
	if err := m.Decode(&p); err != nil {
		return driver.Fresh{}, err
	}
	lastLine, err := p.run(ctx, m.Name)
	return driver.Fresh{To: cmp.Or(text.Clip(lastLine, 200), "the state that "+filepath.Base(p.Path)+" leaves")}, err
}

// watchdog execs the program, and leaves a shell beside it that kills their process group if the
// pipe on descriptor 3 closes before a line is written to it, as it does when we die. A program
// that outlived us could revert the machine under the next host's job.
const watchdog = `(read -r _ <&3 || kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-`

// run returns the last line of the program's stdout. If ctx ends or we die first, its process
// group is killed. What it leaves running when it exits is left alone.
func (p program) run(ctx context.Context, machine string) (string, error) {
	// Output goes to files. With pipes, a VM that the program starts would die of SIGPIPE when it next wrote.
	var output [2]*os.File
	for i := range output {
		f, err := os.CreateTemp("", "playpen-")
		if err != nil {
			return "", err
		}
		defer f.Close()
		_ = os.Remove(f.Name())
		output[i] = f
	}
	theirs, alive, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer theirs.Close()
	defer alive.Close()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", watchdog, "sh", p.Path, machine)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "PLAYPEN_MACHINE="+machine), output[0], output[1]
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirs}, &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	_, _ = alive.WriteString("\n")
	stdout, stderr := tail(output[0]), tail(output[1])
	if err == nil {
		return strings.TrimSpace(stdout[strings.LastIndexByte(stdout, '\n')+1:]), nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if cmd.ProcessState.ExitCode() == 127 && strings.Contains(stderr, p.Path+": ") {
		stderr += " (is it saved with CRLF line ends?)"
	}
	oneLine := strings.Join(strings.Fields(cmp.Or(stderr, stdout)), " ")
	return "", fmt.Errorf("%s: %w: %s", filepath.Base(p.Path), err, oneLine)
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
