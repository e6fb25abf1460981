package client

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownInheritance() (i inheritance) {
	raiseFileLimit()
	for resource := range unix.RLIMIT_RTTIME + 1 {
		var limit unix.Rlimit
		_ = unix.Getrlimit(resource, &limit)
		i.Allowances = append(i.Allowances, limit.Cur, limit.Max)
	}
	// The system call returns 20 minus the nice value.
	priority, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	i.Allowances = append(i.Allowances, uint64(priority), uint64(runtime.NumCPU()))

	status, _ := os.ReadFile("/proc/self/status")
	fields := regexp.MustCompile(`(?m)^(Umask|Cpus_allowed|NoNewPrivs|Seccomp):.*$`).FindAll(status, -1)
	cgroup, _ := os.ReadFile("/proc/self/cgroup")
	oomScore, _ := os.ReadFile("/proc/self/oom_score_adj")
	policy, _, _ := unix.Syscall(unix.SYS_SCHED_GETSCHEDULER, 0, 0, 0)
	const ofProcess = 1
	ioPriority, _, _ := unix.Syscall(unix.SYS_IOPRIO_GET, ofProcess, 0, 0)
	i.Other = fmt.Sprintf("%q %q %q %d %d", fields, cgroup, oomScore, policy, ioPriority)
	return i
}

// keepFilesFromChildren stops the files that we inherited, such as the end of a pipe, from passing to a child.
func keepFilesFromChildren() error {
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("--local needs Linux 5.12 or later: close_range: %w", err)
	}
	return nil
}

// raiseFileLimit raises the soft limit on open files for our children too. Go raises it for itself alone, and hides
// what it was, so it could not be compared.
func raiseFileLimit() {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		files.Cur = files.Max
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)
	}
}
