//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/operator/socket"
	"playpen/storage"
)

// A rig is one host in a folder of its own, where its commands also run.
type rig struct {
	t    *testing.T
	dir  string
	home home.Host
	port int
	// user, if set, runs every command.
	user *syscall.Credential
	// programs goes before the $PATH of every command.
	programs string
	// env has more variables for every command.
	env []string
}

// newRig returns a rig on which nothing has been set up yet.
func newRig(t *testing.T) *rig {
	t.Helper()
	// A name as people have them, and not t.TempDir, which other users cannot enter.
	dir := must(os.MkdirTemp("", "playpen é "))(t)
	r := &rig{t: t, dir: dir, home: home.Host(filepath.Join(dir, "host")), port: freePorts(t)}
	t.Cleanup(func() {
		stopOnDemand(t, r.home)
		check(t, os.RemoveAll(dir))
	})
	return r
}

// stopOnDemand ends the server that --local may have left waiting.
func stopOnDemand(t *testing.T, h home.Host) {
	_ = socket.Client(h.Socket()).StepAside(context.Background())
	eventually(t, "playpen-serve has stopped", func() bool {
		lock, err := storage.TryLock(string(h))
		if err == nil {
			lock.Close()
		}
		return err == nil || !h.Exists()
	})
}

var portsTaken atomic.Int32

// freePorts returns the first of three free ports, below those that the kernel hands out.
func freePorts(t *testing.T) int {
	for range 1000 {
		port := 10000 + 3*((os.Getpid()*101+int(portsTaken.Add(1)))%7000)
		if isFree(port) && isFree(port+1) && isFree(port+2) {
			return port
		}
	}
	t.Fatal("no free ports")
	return 0
}

func isFree(port int) bool {
	// A program that another test started meanwhile would hold the port for a moment.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	return err == nil && l.Close() == nil
}

// served returns a rig whose host is running, with settings such as `lost_after = "2s"`.
func served(t *testing.T, settings ...string) (*rig, *process) {
	t.Helper()
	r := newRig(t)
	r.init(settings...)
	return r, r.serve()
}

// connected returns a running host, and a machine named laptop that waits for jobs.
func connected(t *testing.T) (*rig, *machine) {
	t.Helper()
	r, _ := served(t)
	return r, r.join("laptop").start()
}

func (r *rig) init(settings ...string) {
	r.t.Helper()
	r.playpen("init", "--port", strconv.Itoa(r.port)).exits(0)
	config := r.read(r.home.ConfigFile())
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, " ")
		config = setting + "\n" + strings.Replace(config, "\n"+name+" =", "\n# "+name+" =", 1)
	}
	r.write(r.home.ConfigFile(), config)
}

func (r *rig) serve() *process {
	r.t.Helper()
	return r.start("playpen-serve").says("serving the share")
}

func (r *rig) address() string { return fmt.Sprintf("127.0.0.1:%d", r.port) }

// command returns one of our programs, or another from $PATH, ready to start.
func (r *rig) command(program string, args ...string) *exec.Cmd {
	if strings.HasPrefix(program, "playpen") {
		program = filepath.Join(bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = r.dir, &syscall.SysProcAttr{Credential: r.user}
	cmd.Env = []string{"PATH=" + r.programs + os.Getenv("PATH"), "HOME=" + r.dir, "PLAYPEN_HOME=" + string(r.home),
		"OPERATOR_SECRET=hunter2"}
	cmd.Env = append(cmd.Env, r.env...)
	return cmd
}

func (r *rig) start(program string, args ...string) *process {
	r.t.Helper()
	return start(r.t, r.command(program, args...))
}

func (r *rig) playpen(args ...string) *process {
	r.t.Helper()
	return r.start("playpen", args...)
}

var scripts atomic.Int32

// sh starts `playpen run` with those flags on a shell script.
func (r *rig) sh(script string, flags ...string) *process {
	r.t.Helper()
	name := r.write(fmt.Sprintf("script-%d.sh", scripts.Add(1)), "#!/bin/sh\n"+script+"\n")
	return r.playpen(append(append([]string{"run"}, flags...), name)...)
}

func (r *rig) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.dir, name)
}

// write returns name.
func (r *rig) write(name, content string) string {
	r.t.Helper()
	check(r.t, os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	check(r.t, os.WriteFile(r.path(name), []byte(content), 0o644))
	return name
}

func (r *rig) read(name string) string {
	r.t.Helper()
	return string(must(os.ReadFile(r.path(name)))(r.t))
}

// A report is the JSON of `run` and `show`, by its documented names.
type report struct {
	ID, State, Machine, Error, Stdout, Stderr string
	ExitCode                                  int `json:"exit_code"`
	Truncated                                 bool
	OutDir                                    string `json:"out_dir"`
	Outputs                                   []struct {
		Path, SHA256 string
		Size         int64
	}
	Skipped []struct{ Path, Reason string }
}

func (r report) paths() (paths []string) {
	for _, o := range r.Outputs {
		paths = append(paths, o.Path)
	}
	return paths
}

func decode[T any](p *process) (v T) {
	p.t.Helper()
	p.wait()
	check(p.t, json.Unmarshal([]byte(p.stdout.String()), &v))
	return v
}

func (r *rig) show(id string) report {
	r.t.Helper()
	return decode[report](r.playpen("show", id, "--json").exits(0))
}

// stateOf returns what `playpen machines` says of a machine, or "" if it is not listed.
func (r *rig) stateOf(name string) string {
	r.t.Helper()
	for _, m := range decode[[]struct{ Name, State string }](r.playpen("machines", "--json").exits(0)) {
		if m.Name == name {
			return m.State
		}
	}
	return ""
}

// A machine is a runner's folder, and its waiting runner once that is started.
type machine struct {
	rig    *rig
	name   string
	home   home.Runner
	runner *process
}

func (r *rig) machine(name string) *machine {
	return &machine{rig: r, name: name, home: home.Runner(r.path("machine " + name))}
}

func (r *rig) join(name string) *machine {
	r.t.Helper()
	m := r.machine(name)
	m.do("join", r.playpen("invite", "--token", name).line()).exits(0)
	return m
}

// do starts playpen-runner on the machine.
func (m *machine) do(args ...string) *process {
	m.rig.t.Helper()
	cmd := m.rig.command("playpen-runner", args...)
	cmd.Env = append(cmd.Env, "PLAYPEN_HOME="+m.rig.path("no host here"), "PLAYPEN_RUNNER_HOME="+string(m.home),
		"RUNNER_SECRET=hunter3")
	return start(m.rig.t, cmd)
}

// start starts the waiting runner, and returns once the host has it.
func (m *machine) start(flags ...string) *machine {
	m.rig.t.Helper()
	m.runner = m.do(flags...).says("connected to the host")
	return m
}
