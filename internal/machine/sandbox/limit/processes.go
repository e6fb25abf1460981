//go:build linux

package limit

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Process is one of a job's, as it was when it was looked at.
type Process struct {
	// PID is the number by which the job knows it.
	PID, parent int
	// home is its folder in a /proc. dir is the same, or that of a thread which has outlived the first.
	home, dir string
	status    string
}

// Processes returns all of the job's.
func (j Job) Processes() []Process {
	if j.Confined {
		return inspectAll(fmt.Sprintf("/proc/%d/root/proc", j.Supervisor), 1)
	}
	isChild := func(p Process) bool { return p.parent == j.Supervisor }
	return withDescendants(inspectAll("/proc", j.Supervisor), isChild)
}

func inspectAll(proc string, except int) (all []Process) {
	entries, _ := os.ReadDir(proc)
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil && pid != except {
			all = append(all, inspect(pid, filepath.Join(proc, e.Name())))
		}
	}
	return all
}

func inspect(pid int, dir string) Process {
	p := Process{PID: pid, home: dir, dir: dir, status: read(dir, "status")}
	p.parent = int(sum(p.status, "PPid:"))
	if p.HasEnded() && sum(p.status, "Threads:") > 1 {
		// Its first thread has ended, and only the others tell of its memory and files.
		threads, _ := filepath.Glob(filepath.Join(dir, "task", "*"))
		for _, thread := range threads {
			if status := read(thread, "status"); sum(status, "VmSize:") > 0 {
				p.dir, p.status = thread, status
				break
			}
		}
	}
	return p
}

// withDescendants returns the processes that match, and all that descend from them.
func withDescendants(all []Process, match func(Process) bool) (found []Process) {
	others := map[int][]Process{}
	for _, p := range all {
		if match(p) {
			found = append(found, p)
		} else {
			others[p.parent] = append(others[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, others[found[i].PID]...)
	}
	return found
}

// Names returns the name of each of the job's processes that has not ended.
func (j Job) Names() (names []string) {
	for _, p := range j.Processes() {
		if !p.HasEnded() {
			names = append(names, p.Name())
		}
	}
	return names
}

// Name returns the name that the job has given the process.
func (p Process) Name() string { return p.field("Name") }

// HasEnded reports whether the process has given up its memory, and so will never run again.
func (p Process) HasEnded() bool { return sum(p.status, "VmSize:") == 0 }

// IsBusy reports whether the process is running or waiting for a disk.
func (p Process) IsBusy() bool {
	state := p.field("State")
	return strings.HasPrefix(state, "R") || strings.HasPrefix(state, "D")
}

// IsKilled reports whether the process has been sent SIGKILL.
func (p Process) IsKilled() bool {
	pending, _ := strconv.ParseUint(p.field("ShdPnd"), 16, 64)
	return pending&(1<<(unix.SIGKILL-1)) != 0
}

func (p Process) field(name string) string {
	_, rest, _ := strings.Cut("\n"+p.status, "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// Signal sends the process a signal, unless it has gone.
func (p Process) Signal(signal unix.Signal) {
	// The folder stands for the process even though its number belongs to another namespace.
	if fd, err := unix.Open(p.home, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		_ = unix.PidfdSendSignal(fd, signal, nil, 0)
		unix.Close(fd)
	}
}
