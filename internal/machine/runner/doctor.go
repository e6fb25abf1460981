//go:build linux

package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/job"
)

// A Finding says how this machine holds one thing.
type Finding struct {
	Name   string    `json:"name"`
	Means  job.Means `json:"means"`
	Detail string    `json:"detail"`
}

// Diagnose builds a sandbox under every limit as a job's would be, and says what holds it.
func Diagnose(ctx context.Context, o Options) ([]Finding, error) {
	r := &runner{Options: o}
	if err := r.checkMachine(); err != nil {
		return nil, err
	}
	if err := sandbox.CheckProgram("/bin/sh"); err != nil {
		return nil, err
	}
	s, err := r.newScratch()
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.remove() }()
	var spec sandbox.Spec
	s.lendTo(&spec)
	var limited order
	limited.Limits.MilliCPUs = 1000
	c, err := r.newCage(spec, limited)
	if err != nil {
		return nil, err
	}
	c.close()
	uid, _ := sandbox.Owner()
	remedy := "; run the runner as root for a cgroup"
	if os.Geteuid() == 0 {
		remedy = "; there is no cgroup to be had here"
	}
	memoryRemedy := remedy
	if limit.MemoryIsOff() {
		memoryRemedy = "; the kernel's memory controller is off: on Raspberry Pi OS, add cgroup_enable=memory " +
			"to the line in /boot/firmware/cmdline.txt and reboot; elsewhere, boot without cgroup_disable=memory"
	}
	means, cgroup := c.guard.Means, r.machine.Cgroup
	return []Finding{
		{"sandbox", job.Kernel, fmt.Sprintf("namespaces and a system call filter; jobs run as user %d, with no capabilities", uid)},
		{"network", job.Kernel, "only loopback, on which the runner passes on what a job is allowed"},
		{"memory", means.Memory, cmp.Or(cgroup("memory"), "measured 50 times a second"+memoryRemedy)},
		{"cpus", means.CPUs, cmp.Or(cgroup("cpu"), "whole processors only, by affinity"+remedy)},
		{"pids", means.Pids, cmp.Or(cgroup("pids"), "counted 50 times a second"+remedy)},
		{"disk", means.Disk, "measured 10 times a second; no single file can be written past the limit"},
	}, ctx.Err()
}
