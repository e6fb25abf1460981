//go:build linux

// Package limit holds a job to its memory, processors, processes and disk: with cgroups
// where this process may make them, and otherwise by measuring the job as it runs.
package limit

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/job"
)

// Means says how each limit is held here. Without a cgroup, CPUs holds only for whole numbers.
func (m Machine) Means() job.Enforcement {
	by := func(controller string) job.Means {
		if m.parents[controller] != "" {
			return job.Kernel
		}
		return job.Watched
	}
	return job.Enforcement{Memory: by(memory), CPUs: job.Kernel, Pids: by(pids), Disk: job.Watched}
}

// Cgroup names the version of cgroups that has the controller for memory, pids or cpu, if one has.
func (m Machine) Cgroup(controller string) string {
	switch {
	case m.parents[controller] == "":
		return ""
	case m.v2:
		return "cgroup v2"
	}
	return "cgroup v1"
}

// Config is what a sandbox's first process must apply to itself, so that the job inherits it.
type Config struct {
	// Cgroup is the v2 cgroup to be started in, if any.
	Cgroup *os.File `json:"-"`
	// Tasks are v1 cgroups, which the thread that starts the job joins by writing 0.
	// Both ways save the milliseconds that the kernel takes to move another process.
	Tasks []*os.File `json:"-"`
	// Processors, if any, are the only ones to run on.
	Processors []int
	// Processes bounds how far a job gets between two measurements.
	Processes int64
	// Memory, Pids and Quota are the limits as the job is shown them. Quota is the microseconds
	// of processor time in each Period, or 0 for no limit.
	Memory, Pids, Quota int64
	// DefaultMemory says that the user did not choose Memory, and WatchedMemory that no cgroup holds it.
	DefaultMemory, WatchedMemory bool
}

// Period is the time, in microseconds, over which a job's use of processors is held.
const Period = 100_000

// A Guard holds one job to its limits.
type Guard struct {
	Config Config
	Means  job.Enforcement
	// Idle says that no command is running, so that the job need not be measured as often.
	Idle atomic.Bool

	machine Machine
	limits  job.Resources
	groups  map[string]group // By parent.
	job     Job
	disk    *disk
}

// NewGuard makes what is needed to hold a job to limits, or says why one cannot be had.
// Only a confined job has its disk limited, or its processors without a cgroup.
func (m Machine) NewGuard(limits job.Resources, confined bool) (*Guard, error) {
	defaultMemory := limits.Memory == 0
	limits.Memory = cmp.Or(limits.Memory, DefaultMemory())
	limits.Pids, limits.Disk = cmp.Or(limits.Pids, job.DefaultPids), cmp.Or(limits.Disk, job.DefaultDisk)
	g := &Guard{Means: m.Means(), machine: m, limits: limits, groups: map[string]group{}}
	g.Config = Config{
		Memory: limits.Memory, Pids: limits.Pids, Quota: limits.MilliCPUs * Period / 1000,
		DefaultMemory: defaultMemory, WatchedMemory: g.Means.Memory == job.Watched,
	}
	if !confined {
		g.Means.Disk = job.Unlimited
	}
	if g.Means.Pids == job.Watched && confined && countsPerNamespace() {
		g.Config.Processes = limits.Pids + 64
	}
	var err error
	if limits.MilliCPUs == 0 {
		g.Means.CPUs = job.Unlimited
	} else if m.parents[cpu] == "" {
		if g.Config.Processors, err = chooseProcessors(limits.MilliCPUs, confined); err != nil {
			return nil, err
		}
	}
	if err := g.makeGroups(); err != nil {
		err = fmt.Errorf("cannot make a cgroup for the job: %w; restart or reset the machine, "+
			"or see `playpen-runner doctor` there", err)
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// DefaultMemory returns the limit of a job that names none. It leaves a quarter of the machine's to all else.
func DefaultMemory() int64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // It fails only on a bad address.
	return int64(info.Totalram) * int64(info.Unit) / 4 * 3
}

// countsPerNamespace reports whether RLIMIT_NPROC counts a sandbox's processes and not all of its user's.
func countsPerNamespace() bool {
	var major, minor int
	_, _ = fmt.Sscanf(read("/proc/sys/kernel/osrelease"), "%d.%d", &major, &minor)
	return major > 5 || major == 5 && minor >= 14
}

func chooseProcessors(milli int64, confined bool) (chosen []int, _ error) {
	if milli%1000 != 0 || !confined {
		return nil, errors.New("--cpus cannot be enforced, as this runner may not use the cpu cgroup; without that, it " +
			"must be a whole number and the job must have a sandbox; change the flag, or run the runner as root or as a " +
			"service with Delegate=yes")
	}
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, err
	}
	for i := 0; len(chosen) < set.Count(); i++ {
		if set.IsSet(i) {
			chosen = append(chosen, i)
		}
	}
	// At random, so that jobs side by side do not all get the first.
	rand.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	return chosen[:min(len(chosen), int(milli/1000))], nil
}

func (g *Guard) makeGroups() error {
	for controller, parent := range g.machine.parents {
		if _, made := g.groups[parent]; made || controller == cpu && g.limits.MilliCPUs == 0 {
			continue
		}
		group, err := newGroup(parent)
		if err != nil {
			return err
		}
		g.groups[parent] = group
		if g.machine.v2 {
			g.Config.Cgroup, err = os.Open(group.dir)
		} else {
			var tasks *os.File
			tasks, err = os.OpenFile(filepath.Join(group.dir, "tasks"), os.O_WRONLY, 0)
			g.Config.Tasks = append(g.Config.Tasks, tasks)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dir returns the job's cgroup with that controller, or "".
func (g *Guard) dir(controller string) string { return g.groups[g.machine.parents[controller]].dir }

// Arm sets the limits. Call it once the sandbox is built, and before the job starts.
func (g *Guard) Arm(j Job) error {
	g.job = j
	var errs []error
	if dir := g.dir(memory); dir != "" && g.machine.v2 {
		errs = append(errs, write(dir, "memory.max", g.limits.Memory),
			optional(write(dir, "memory.swap.max", 0)), write(dir, "memory.oom.group", 1))
	} else if dir != "" {
		errs = append(errs, write(dir, "memory.limit_in_bytes", g.limits.Memory),
			optional(write(dir, "memory.memsw.limit_in_bytes", g.limits.Memory)), write(dir, "memory.swappiness", 0))
	}
	if dir := g.dir(pids); dir != "" {
		// The supervisor's threads are not the job's. Under v2 it may yet start one or two in here.
		ours, _ := strconv.ParseInt(read(dir, "pids.current"), 10, 64)
		if g.machine.v2 {
			ours += 2
		}
		errs = append(errs, write(dir, "pids.max", g.limits.Pids+ours))
	}
	dir, quota := g.dir(cpu), g.Config.Quota
	if dir != "" && quota > 0 && g.machine.v2 {
		errs = append(errs, write(dir, "cpu.max", fmt.Sprint(quota, Period)))
	} else if dir != "" && quota > 0 {
		errs = append(errs, write(dir, "cpu.cfs_period_us", Period), write(dir, "cpu.cfs_quota_us", quota))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("cannot set the job's limits: %w; restart or reset the machine, "+
			"or see `playpen-runner doctor` there", err)
	}
	return nil
}

// Close removes the job's cgroups.
func (g *Guard) Close() error {
	for _, f := range append(g.Config.Tasks, g.Config.Cgroup) {
		f.Close()
	}
	var errs []error
	for _, group := range g.groups {
		errs = append(errs, group.remove())
	}
	clear(g.groups)
	return errors.Join(errs...)
}
