//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox/limit"
)

// hardware is what a job sees of the machine's /sys. It holds no serial numbers and no addresses.
var hardware = []string{"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage"}

const cgroupDir = "/sys/fs/cgroup"

// mountKernelFolders mounts /proc and /sys, where programs look for the job's limits. It reports
// whether those who accept only a real cgroup, as the JVM does, will find them.
//
// The limits are in made-up files, so that they show whether or not a cgroup holds them.
// Each is written at its own path, taken, and mounted again once the kernel's folders are there.
func (b *builder) mountKernelFolders(limits limit.Config, withSys bool) (realCgroup bool) {
	if !withSys {
		b.mount("/proc", "proc", inert|unix.MS_NOEXEC, "")
		return false
	}
	hierarchies := v1Hierarchies()
	v1 := hierarchies["memory"] != ""
	files := v2Limits(limits)
	if v1 {
		files = v1Limits(limits)
	}
	for name, content := range files {
		b.write(cgroupDir+"/"+name, content+"\n")
	}
	allLimits := b.copyMount(cgroupDir)

	var madeUp []bind
	makeUp := func(path, content string) {
		b.write(path, content+"\n")
		madeUp = append(madeUp, b.copyMount(path))
	}
	if len(limits.Processors) > 0 {
		// The C library counts these, and not the ones that a process may run on.
		makeUp("/sys/devices/system/cpu/online", processorList(limits.Processors))
	}
	if !v1 {
		// Older JVMs give up unless this lists them all, which it need not since Linux 6.12.
		b.write("/sys/fs/cgroups", v2Controllers)
		table := b.copyMount("/sys/fs/cgroups")
		table.at = "/proc/cgroups"
		madeUp = append(madeUp, table)
		for name := range files {
			madeUp = append(madeUp, b.copyMount(cgroupDir+"/"+name))
		}
	}

	b.mount("/proc", "proc", inert|unix.MS_NOEXEC, "")
	for _, path := range hardware {
		if folder, err := copyMount(path, path, readOnly); err == nil {
			b.place(path, folder.attach)
		}
	}
	if v1 {
		realCgroup = mountV1(hierarchies)
	} else {
		realCgroup = mountV2()
	}
	// Under v1 the JVM only needs to find the mounts listed. Under v2 it also checks the folder's type.
	if v1 || !realCgroup {
		madeUp = append(madeUp, allLimits)
	} else {
		unix.Close(allLimits.fd)
	}
	for _, m := range madeUp {
		b.cover(m)
	}
	return realCgroup
}

const v2Controllers = "#subsys_name\thierarchy\tnum_cgroups\tenabled\n" +
	"cpuset\t0\t1\t1\ncpu\t0\t1\t1\ncpuacct\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1\n"

func v2Limits(limits limit.Config) map[string]string {
	quota := "max"
	if limits.Quota > 0 {
		quota = fmt.Sprint(limits.Quota)
	}
	files := map[string]string{
		"cgroup.controllers": "cpu memory pids",
		"cpu.max":            fmt.Sprint(quota, " ", limit.Period),
		"memory.max":         fmt.Sprint(limits.Memory),
		"memory.high":        "max",
		"memory.swap.max":    "0",
		"pids.max":           fmt.Sprint(limits.Pids),
	}
	if limits.WatchedMemory {
		files["memory.current"] = "0" // The kernel's figure is that of the runner and its neighbours.
	}
	return files
}

func v1Limits(limits limit.Config) map[string]string {
	quota := "-1"
	if limits.Quota > 0 {
		quota = fmt.Sprint(limits.Quota)
	}
	return map[string]string{
		"cpu/cpu.cfs_period_us":             fmt.Sprint(limit.Period),
		"cpu/cpu.cfs_quota_us":              quota,
		"memory/memory.limit_in_bytes":      fmt.Sprint(limits.Memory),
		"memory/memory.soft_limit_in_bytes": fmt.Sprint(limits.Memory),
		"memory/memory.usage_in_bytes":      "0",
		"pids/pids.max":                     fmt.Sprint(limits.Pids),
	}
}

// v1Hierarchies returns, for each v1 controller, the list of those that are mounted with it.
func v1Hierarchies() map[string]string {
	hierarchies := map[string]string{}
	table, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(table)) {
		_, rest, _ := strings.Cut(line, ":")
		together, _, _ := strings.Cut(rest, ":")
		for controller := range strings.SplitSeq(together, ",") {
			hierarchies[controller] = together
		}
	}
	return hierarchies
}

// mountV1 reports whether it could mount all the controllers that the JVM requires.
func mountV1(hierarchies map[string]string) bool {
	for _, controller := range []string{"memory", "cpu", "cpuacct", "cpuset"} {
		path, options := top+cgroupDir+"/"+controller, hierarchies[controller]
		if options == "" || os.MkdirAll(path, 0o755) != nil {
			return false
		}
		if unix.Mount("cgroup", path, "cgroup", inert|unix.MS_RDONLY, options) != nil {
			return false
		}
	}
	return true
}

// mountV2 reports whether it could mount a cgroup that has the memory controller.
func mountV2() bool {
	if unix.Mount("cgroup2", top+cgroupDir, "cgroup2", inert|unix.MS_RDONLY, "") != nil {
		return false
	}
	return unix.Access(top+cgroupDir+"/memory.max", unix.F_OK) == nil
}

func processorList(processors []int) string {
	var numbers []string
	for _, processor := range slices.Sorted(slices.Values(processors)) {
		numbers = append(numbers, strconv.Itoa(processor))
	}
	return strings.Join(numbers, ",")
}

// javaOptions gives the JVM the limits that the user chose. It is for where the JVM would not
// find them itself, since it announces these options on stderr each time that it starts.
func javaOptions(limits limit.Config) string {
	var options []string
	if !limits.DefaultMemory {
		options = append(options, fmt.Sprint("-XX:MaxRAM=", limits.Memory))
	}
	if limits.Quota > 0 {
		options = append(options, fmt.Sprint("-XX:ActiveProcessorCount=", (limits.Quota+limit.Period-1)/limit.Period))
	}
	return strings.Join(options, " ")
}
