//go:build linux

package limit

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"playpen/storage"
)

const (
	cgroupRoot  = "/sys/fs/cgroup"
	groupPrefix = "playpen-job-"
)

// The controllers that are used.
const (
	memory = "memory"
	pids   = "pids"
	cpu    = "cpu"
)

var controllers = []string{memory, pids, cpu}

// A Machine is what this process may ask of the kernel.
type Machine struct {
	v2 bool
	// parents has, for each controller that can be used, the cgroup in which jobs get theirs.
	parents map[string]string
}

// Detect finds the cgroups that this process may make. Under v2, if it has one to
// itself, it moves one level down, since a cgroup holds either processes or others.
func Detect() Machine {
	m := Machine{parents: map[string]string{}}
	var fs unix.Statfs_t
	m.v2 = unix.Statfs(cgroupRoot, &fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC
	for line := range strings.Lines(read("/proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || strings.Contains(fields[2], "/..") {
			continue
		}
		if m.v2 && fields[0] == "0" {
			m.findV2(filepath.Join(cgroupRoot, fields[2]))
		}
		for _, name := range strings.Split(fields[1], ",") {
			dir := filepath.Join(cgroupRoot, name, fields[2])
			if !m.v2 && slices.Contains(controllers, name) && mayUse(dir) {
				m.parents[name] = dir
			}
		}
	}
	return m
}

// MemoryIsOff reports whether the kernel was started without the memory controller, as Raspberry Pi OS's is.
func MemoryIsOff() bool {
	return memoryIsOff(read(cgroupRoot, "cgroup.controllers"), read("/proc/cgroups"), read("/proc/cmdline"))
}

func memoryIsOff(v2Controllers, v1Table, commandLine string) bool {
	if slices.Contains(strings.Fields(v2Controllers), memory) {
		return false
	}
	for line := range strings.Lines(v1Table) {
		// The columns are the name, the hierarchy, the number of cgroups, and whether it is enabled.
		if fields := strings.Fields(line); len(fields) == 4 && fields[0] == memory {
			return fields[3] == "0"
		}
	}
	// Since Linux 6.12 that table may leave the controller out, whether it is on or off.
	return slices.Contains(strings.Fields(commandLine), "cgroup_disable=memory")
}

// findV2 takes the nearest cgroup that hands down memory, and that is ours to write.
// Where the kernel has no memory controller, pids will do.
func (m Machine) findV2(own string) {
	alone := read(own, "cgroup.procs") == strconv.Itoa(os.Getpid())
	if filepath.Base(own) == "runner" && mayUse(filepath.Dir(own)) { // It has started again in the cgroup that it made.
		alone = false
	}
	if leaf := filepath.Join(own, "runner"); alone && mayUse(own) {
		_ = os.Mkdir(leaf, 0o755)
		alone = write(leaf, "cgroup.procs", 0) == nil
	}
	if alone || own == cgroupRoot {
		for _, name := range controllers {
			_ = write(own, "cgroup.subtree_control", "+"+name)
		}
	}
	needed := memory
	if MemoryIsOff() {
		needed = pids
	}
	for dir := own; strings.HasPrefix(dir, cgroupRoot); dir = filepath.Dir(dir) {
		handed := strings.Fields(read(dir, "cgroup.subtree_control"))
		if slices.Contains(handed, needed) && mayUse(dir) {
			for _, name := range handed {
				if slices.Contains(controllers, name) {
					m.parents[name] = dir
				}
			}
			return
		}
	}
}

func mayUse(dir string) bool {
	return unix.Access(dir, unix.W_OK) == nil && unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil
}

// Sweep removes the cgroups that a killed runner left, with any process in them.
func (m Machine) Sweep() error {
	var errs []error
	for _, parent := range m.parents {
		entries, _ := os.ReadDir(parent)
		for _, e := range entries {
			if dir := filepath.Join(parent, e.Name()); strings.HasPrefix(e.Name(), groupPrefix) {
				if lock, err := storage.TryLock(dir); err == nil {
					errs = append(errs, group{dir, lock}.remove())
				}
			}
		}
	}
	return errors.Join(errs...)
}

// A group is one job's cgroup in one hierarchy. Its lock tells it from an abandoned one.
type group struct {
	dir  string
	lock io.Closer
}

func newGroup(parent string) (g group, err error) {
	for range 3 { // Another process's sweep may take it before we lock it.
		g.dir = filepath.Join(parent, groupPrefix+rand.Text())
		if err = os.Mkdir(g.dir, 0o755); err != nil {
			break
		}
		if g.lock, err = storage.TryLock(g.dir); err != nil {
			continue
		}
		if _, err = os.Stat(g.dir); err == nil {
			break
		}
		g.lock.Close()
	}
	return g, err
}

func (g group) remove() error {
	defer g.lock.Close()
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		err := os.Remove(g.dir)
		if errors.Is(err, os.ErrNotExist) {
			return nil
		} else if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return err
		}
		for _, field := range strings.Fields(read(g.dir, "cgroup.procs")) {
			if pid, _ := strconv.Atoi(field); pid > 0 { // 0 is one in another PID namespace.
				_ = unix.Kill(pid, unix.SIGKILL)
			}
		}
	}
}
