//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// shimDir is last on the path, and supplies `python` where there is only `python3`.
const shimDir = "/playpen/bin"

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// otherCommands are where Go's and Nix's installers put programs, which they leave to a login shell to find.
var otherCommands = []string{"/usr/local/go/bin", "/nix/var/nix/profiles/default/bin", "/run/current-system/sw/bin"}

// machinePath is systemPath, and then those of otherCommands that are there.
func machinePath() string {
	path := systemPath
	for _, dir := range otherCommands {
		if unix.Access(dir, unix.X_OK) == nil {
			path += ":" + dir
		}
	}
	return path
}

// commands returns the folders for PATH, given where the job sees its wheel set.
func (s Software) commands(wheels string) string {
	switch {
	case s.Root != "" && s.Wheels == "":
		return cmp.Or(s.Path, systemPath)
	case s.Root != "": // An image's own packages come first.
		return cmp.Or(s.Path, systemPath) + ":" + wheels + "/bin"
	case s.Wheels == "":
		return machinePath()
	}
	return wheels + "/bin:" + machinePath()
}

func environment(spec setup, command launch) map[string]string {
	path := HomeDir + "/.local/bin:" + spec.commands(WheelsDir)
	if spec.Root != "" {
		path = spec.commands(WheelsDir) + ":" + HomeDir + "/.local/bin"
	}
	env := map[string]string{
		"PATH": path + ":" + shimDir,
		"HOME": HomeDir, "USER": "playpen", "LANG": "C.UTF-8",
		// So that output is live, and is not lost when the job is killed.
		"PYTHONUNBUFFERED": "1",
		// The system's packages are read-only, so pip installs under HOME and can break nothing.
		"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1",
	}
	maps.Copy(env, command.Env)
	return env
}

// execute starts the command, calls started, and reaps orphans until the command has ended.
func execute(spec setup, command launch, confined bool, started func()) Exit {
	dir := spec.Work
	if confined {
		dir = WorkDir
	}
	env := environment(spec, command)
	var list []string
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	syscall.Umask(0o022)
	path, err := find(command.Args[0], env["PATH"])
	if err == nil && confined {
		if err := checkProgram(path); err != nil {
			return Exit{126, err.Error()}
		}
	}
	var pid int
	streams := []uintptr{command.streams[0].Fd(), command.streams[1].Fd(), command.streams[2].Fd()}
	if err == nil {
		// Python finds its libraries from argv[0], so that must be what is really run.
		pid, err = syscall.ForkExec(path, append([]string{path}, command.Args[1:]...), &syscall.ProcAttr{
			Dir: dir, Env: list, Files: streams, Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		where := "under /usr or /opt on the machine"
		if spec.Root != "" {
			where = "in the container's image"
		}
		const format = "%s was not found; install it %s, or choose another with --lang"
		return Exit{127, fmt.Sprintf(format, command.Args[0], where)}
	} else if err != nil {
		return Exit{126, fmt.Sprintf("%s cannot be executed: %v", command.Args[0], err)}
	}
	started()
	for {
		var status syscall.WaitStatus
		reaped, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return Exit{126, fmt.Sprintf("lost track of the command: %v", err)}
		case reaped != pid:
		case status.Signaled():
			return Exit{128 + int(status.Signal()), "killed by " + signalName(status.Signal())}
		default:
			return Exit{Status: status.ExitStatus()}
		}
	}
}

func signalName(s syscall.Signal) string {
	if name := unix.SignalName(s); name != "" {
		return name
	}
	return s.String()
}

// find looks a command up. A shebang often names a place on the author's computer,
// such as a virtualenv, so an absolute path that is missing falls back to its last part.
func find(name, path string) (string, error) {
	if filepath.IsAbs(name) {
		if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			name = filepath.Base(name)
		}
	}
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, dir := range filepath.SplitList(path + ":" + machinePath() + ":" + shimDir) {
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return found, nil
		}
	}
	if name == "python" { // With no sandbox there is no shim.
		return find("python3", path)
	}
	return "", exec.ErrNotFound
}
