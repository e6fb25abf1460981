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

// takeOrders reads the Spec, and puts this thread in the job's v1 cgroups.
func takeOrders(runner *json.Decoder) (Spec, error) {
	var o orders
	if err := runner.Decode(&o); err != nil {
		return Spec{}, err
	}
	for fd := firstTasksFile; fd < firstTasksFile+o.Tasks; fd++ {
		_, err := unix.Write(fd, []byte("0"))
		if err := errors.Join(err, unix.Close(fd)); err != nil {
			return Spec{}, fmt.Errorf("join a cgroup: %w", err)
		}
	}
	// Whatever started the runner may have left it files that are open across exec.
	return o.Spec, unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
}

// accept takes on the terms that the job will inherit.
func accept(terms limit.Terms) error {
	// A core file would be an output, or go to a handler outside the sandbox.
	errs := []error{lower(unix.RLIMIT_CORE, 0, 0)}
	if terms.Processes > 0 {
		errs = append(errs, lower(unix.RLIMIT_NPROC, terms.Processes, terms.Processes+ownThreads))
	}
	if len(terms.Processors) > 0 {
		var set unix.CPUSet
		for _, processor := range terms.Processors {
			set.Set(processor)
		}
		errs = append(errs, unix.SchedSetaffinity(0, &set))
	}
	return errors.Join(errs...)
}

// allowOwnThreads is for once the job has started.
func allowOwnThreads(terms limit.Terms) {
	if terms.Processes > 0 {
		_ = lower(unix.RLIMIT_NPROC, terms.Processes+ownThreads, terms.Processes+ownThreads)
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
