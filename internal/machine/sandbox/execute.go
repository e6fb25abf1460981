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

	"playpen/internal/protocol/job"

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

func (p *parent) environment(command launch) map[string]string {
	spec := p.setup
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
	if p.javaOptions != "" {
		env["JAVA_TOOL_OPTIONS"] = p.javaOptions
	}
	maps.Copy(env, command.Env)
	return env
}

// execute starts a command. If it cannot, it returns no PID, and the Exit says why.
func (p *parent) execute(command launch, files []*os.File) (pid int, _ Exit) {
	if err := syscall.Chdir(command.Dir); err != nil {
		return 0, Exit{job.ExitPlaypen, fmt.Sprintf("cannot start in %s: %v; give another --cwd", command.Dir, err)}
	}
	env := p.environment(command)
	attributes := &syscall.ProcAttr{Sys: &syscall.SysProcAttr{Setsid: true, Setctty: command.Terminal}}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		attributes.Env = append(attributes.Env, name+"="+env[name])
	}
	for _, file := range files {
		attributes.Files = append(attributes.Files, file.Fd())
	}
	path, err := command.program(env["PATH"])
	if err == nil && p.confined {
		if err := checkProgram(path); err != nil {
			return 0, Exit{126, err.Error()}
		}
	}
	if err == nil {
		pid, err = p.fork(path, command, attributes)
	}
	const badStart = "; check its #! line, and save it with LF line ends and no byte-order mark"
	switch {
	case errors.Is(err, fs.ErrNotExist) && syscall.Access(path, unix.F_OK) == nil:
		return 0, Exit{127, command.Args[0] + " is there, but its interpreter was not found" + badStart}
	case errors.Is(err, syscall.ENOEXEC):
		return 0, Exit{126, command.Args[0] + " is neither a script nor a program for this machine" + badStart}
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return 0, Exit{127, p.whyNotFound(command)}
	case err != nil:
		return 0, Exit{126, fmt.Sprintf("%s cannot be executed: %v", command.Args[0], err)}
	}
	return pid, Exit{}
}

// fork starts the program, with the limits that it inherits from us set just for it.
func (p *parent) fork(path string, command launch, attributes *syscall.ProcAttr) (int, error) {
	if command.FileSize > 0 {
		if err := lower(unix.RLIMIT_FSIZE, command.FileSizeNow, command.FileSize); err != nil {
			return 0, err
		}
	}
	if p.Live {
		if err := command.Tag.Take(); err != nil {
			return 0, err
		}
	}
	limitProcesses(p.Limits, 0)
	defer limitProcesses(p.Limits, ownThreads)
	// Python finds its libraries from argv[0], so that must be what is really run.
	return syscall.ForkExec(path, append([]string{path}, command.Args[1:]...), attributes)
}

func (p *parent) whyNotFound(command launch) string {
	name := command.Args[0]
	switch {
	case command.Exact && strings.ContainsAny(name, " |&;<>"):
		return name + " was not found; there is no shell in between, so put `bash -c` before a whole command line"
	case command.Exact:
		return name + " was not found; check its name, or install it"
	case p.Root != "":
		return name + " was not found; install it in the container's image, or choose another with --lang"
	}
	return name + " was not found; install it under /usr or /opt on the machine, or choose another with --lang"
}

// program returns the file to execute.
func (l launch) program(searchPath string) (string, error) {
	if l.Exact && strings.Contains(l.Args[0], "/") {
		return l.Args[0], nil
	}
	path, err := find(l.Args[0], searchPath)
	if err != nil && l.Otherwise != "" {
		return find(l.Otherwise, searchPath)
	}
	return path, err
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
