//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// A rig is a host with one machine, and an OpenSSH server, in a temporary working folder.
type rig struct {
	bin, dir       string
	port           int
	server, runner *exec.Cmd
	// peaks has the most memory that each of our programs has taken, in KiB.
	peaks    map[string]int64
	notes    []string
	cleanups []func()
}

func (r *rig) open() {
	r.dir, r.peaks = must(os.MkdirTemp("", "playpen-bench-")), map[string]int64{}
	r.cleanups = append(r.cleanups, func() { _ = os.RemoveAll(r.dir) })
	check(os.Chdir(r.dir))
	check(os.Setenv("PLAYPEN_HOME", r.path("host")))
	check(os.Setenv("PLAYPEN_RUNNER_HOME", r.path("machine")))
	// A job sees only the system's Python, so the peers get the same.
	check(os.Setenv("PATH", r.bin+":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"))
	r.port = freePorts()
	r.do("playpen", "init", "--port", strconv.Itoa(r.port))
	check(os.Setenv("SSL_CERT_FILE", r.path(authorityFile))) // The host reads it at the first use of a secret.
	r.server = r.start("playpen-serve")
	await("playpen-serve listens", func() bool { return !isFree(r.port) })
	r.do("playpen-runner", "join", strings.TrimSpace(r.do("playpen", "invite", "--token", "laptop")))
	r.startRunner()
	r.startSSH()
}

func (r *rig) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) note(format string, args ...any) {
	r.notes = append(r.notes, "- "+fmt.Sprintf(format, args...))
}

// startRunner takes the place of any earlier one.
func (r *rig) startRunner(flags ...string) {
	if r.runner != nil {
		r.stop(r.runner)
		await("the runner is gone", func() bool { return strings.Contains(r.do("playpen", "machines"), "offline") })
	}
	r.runner = r.start("playpen-runner", flags...)
	await("the runner is connected", func() bool { return strings.Contains(r.do("playpen", "machines"), "idle") })
}

// do runs a program to its end, and returns its stdout.
func (r *rig) do(program string, args ...string) string {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		check(fmt.Errorf("%s: %w\n%s", cmd, err, &stderr))
	}
	r.peaks[program] = max(r.peaks[program], cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	return stdout.String()
}

// start starts a program that runs until stop or close.
func (r *rig) start(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	check(cmd.Start())
	r.cleanups = append(r.cleanups, func() { r.stop(cmd) })
	return cmd
}

func (r *rig) stop(cmd *exec.Cmd) {
	if cmd.ProcessState == nil {
		r.notePeak(cmd)
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
}

func (r *rig) notePeak(cmd *exec.Cmd) {
	r.peaks[cmd.Args[0]] = max(r.peaks[cmd.Args[0]], field(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid), "VmHWM:"))
}

// notePeaks notes the most memory that each of our programs has taken so far.
func (r *rig) notePeaks() {
	r.notePeak(r.server)
	r.notePeak(r.runner)
	r.note("Peak memory: `playpen` %d MiB, `playpen-serve` %d MiB, `playpen-runner` %d MiB.",
		r.peaks["playpen"]>>10, r.peaks["playpen-serve"]>>10, r.peaks["playpen-runner"]>>10)
}

// field returns the number that follows name in a file under /proc, or 0.
func field(path, name string) (n int64) {
	data, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(data), "\n"+name)
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func await(what string, ready func() bool) {
	for deadline := time.Now().Add(time.Minute); !ready(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			check(fmt.Errorf("gave up waiting until %s", what))
		}
	}
}

// freePorts returns the first of two free ports, below those that the kernel hands out.
func freePorts() int {
	for {
		if port := 30000 + 2*rand.N(1000); isFree(port) && isFree(port+1) {
			return port
		}
	}
}

func isFree(port int) bool {
	table, _ := os.ReadFile("/proc/net/tcp")
	table6, _ := os.ReadFile("/proc/net/tcp6")
	for line := range strings.Lines(string(table) + string(table6)) {
		if f := strings.Fields(line); len(f) > 1 && strings.HasSuffix(f[1], fmt.Sprintf(":%04X", port)) {
			return false
		}
	}
	return true
}

func loopback(last byte, port int) string { return fmt.Sprintf("127.0.0.%d:%d", last, port) }
