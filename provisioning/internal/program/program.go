// Package program runs a program of the operator's own for a reset driver.
package program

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

// Find looks a program up as a shell would, and returns its absolute path.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return "", fmt.Errorf("%w; give one executable file with no arguments, such as ./my-program", err)
	}
	return path, nil
}

// Check says why a program that Find has found can no longer be started.
func Check(path string) error {
	if _, err := exec.LookPath(path); err != nil {
		return fmt.Errorf("%w; put it back, or name another with `playpen-reimage setup`", err)
	}
	return nil
}

// watchdog execs the program, and leaves a shell beside it that kills their process group if the
// pipe on descriptor 3 closes before a line is written to it, as it does when we die. A program
// that outlived us could revert the machine under the next host's job.
const watchdog = `(read -r _ <&3 || kill -s KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-`

// Run gives the program the machine's name, in $PLAYPEN_MACHINE too, and then args, through no shell.
// It returns the last line of its stdout. If ctx ends or we die first, its process
// group is killed. What it leaves running when it exits is left alone.
func Run(ctx context.Context, path, machine string, args ...string) (string, error) {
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
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", watchdog, "sh", path, machine}, args...)...)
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
	} else if cmd.ProcessState.ExitCode() == 127 && strings.Contains(stderr, path+": ") {
		stderr += " (is it saved with CRLF line ends?)"
	}
	oneLine := strings.Join(strings.Fields(cmp.Or(stderr, stdout)), " ")
	return "", fmt.Errorf("%s: %w: %s", filepath.Base(path), err, oneLine)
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
