package client

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"syscall"

	"golang.org/x/sys/unix"
)

// inheritance describes the limits and priorities that our child processes get from us. Most of them can be
// lowered but not raised again, so a server cannot shake off those of the command that started it.
func inheritance() string {
	raiseFileLimit()
	all := ""
	for _, name := range []string{"limits", "cgroup", "oom_score_adj"} {
		data, _ := os.ReadFile("/proc/self/" + name)
		all += string(data)
	}
	status, _ := os.ReadFile("/proc/self/status")
	fields := regexp.MustCompile(`(?m)^(Umask|Cpus_allowed|NoNewPrivs|Seccomp):.*$`).FindAllString(string(status), -1)
	nice, _ := unix.Getpriority(unix.PRIO_PROCESS, 0)
	policy, _, _ := unix.Syscall(unix.SYS_SCHED_GETSCHEDULER, 0, 0, 0)
	const ofProcess = 1
	ioPriority, _, _ := unix.Syscall(unix.SYS_IOPRIO_GET, ofProcess, 0, 0)
	return all + fmt.Sprintln(fields, nice, policy, ioPriority)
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
