//go:build linux

package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox/limit"
)

// ownThreads is kept back from the job's share of processes, for the threads of PID 1.
const ownThreads = 16

// readSetup reads the first message, and puts this thread in the job's v1 cgroups.
func readSetup(runner *json.Decoder) (setup, error) {
	var s setup
	if err := runner.Decode(&s); err != nil {
		return setup{}, err
	}
	for fd := firstTasksFile; fd < firstTasksFile+s.Tasks; fd++ {
		_, err := unix.Write(fd, []byte("0"))
		if err := errors.Join(err, unix.Close(fd)); err != nil {
			return setup{}, fmt.Errorf("join a cgroup: %w", err)
		}
	}
	// Whatever started the runner may have left it files that are open across exec.
	return s, unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
}

// applyLimits sets the limits that the job will inherit.
func applyLimits(limits limit.Config) error {
	// A core file would be an output, or go to a handler outside the sandbox.
	errs := []error{lower(unix.RLIMIT_CORE, 0, 0)}
	limitProcesses(limits, ownThreads)
	if len(limits.Processors) > 0 {
		var set unix.CPUSet
		for _, processor := range limits.Processors {
			set.Set(processor)
		}
		errs = append(errs, unix.SchedSetaffinity(0, &set))
	}
	return errors.Join(errs...)
}

// limitProcesses sets the soft limit on processes to the job's share and that many more.
func limitProcesses(limits limit.Config, more int64) {
	if limits.Processes > 0 {
		_ = lower(unix.RLIMIT_NPROC, limits.Processes+more, limits.Processes+ownThreads)
	}
}

// lower sets a resource limit, unless the hard one is lower already.
func lower(resource int, soft, hard int64) error {
	var now unix.Rlimit
	if err := unix.Getrlimit(resource, &now); err != nil {
		return err
	}
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: min(uint64(soft), now.Max), Max: min(uint64(hard), now.Max)})
}
