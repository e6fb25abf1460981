//go:build linux

package sandbox

import (
	"cmp"
	"fmt"
	"os"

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
func (f *Factory) Diagnose(folders Folders) ([]Finding, error) {
	if err := checkProgram("/bin/sh"); err != nil {
		return nil, err
	}
	s, err := f.New(Spec{Folders: folders, Resources: job.Resources{MilliCPUs: 1000}})
	if err != nil {
		return nil, err
	}
	s.Close()
	uid, _ := Owner()
	confinement := fmt.Sprintf("namespaces and a system call filter; jobs run as user %d, with no capabilities", uid)
	remedy := "; run the runner as root for a cgroup"
	if os.Geteuid() == 0 {
		remedy = "; no cgroup can be created here"
	}
	memoryRemedy := remedy
	if limit.MemoryIsOff() {
		memoryRemedy = "; the kernel's memory controller is off: on Raspberry Pi OS, add cgroup_enable=memory " +
			"to the line in /boot/firmware/cmdline.txt and reboot; elsewhere, boot without cgroup_disable=memory"
	}
	means, cgroup := s.guard.Means, f.cgroups.Cgroup
	return []Finding{
		{"sandbox", job.Kernel, confinement},
		{"network", job.Kernel, "only loopback, on which the runner passes on what a job is allowed"},
		{"memory", means.Memory, cmp.Or(cgroup("memory"), "measured 50 times a second"+memoryRemedy)},
		{"cpus", means.CPUs, cmp.Or(cgroup("cpu"), "whole processors only, by affinity"+remedy)},
		{"pids", means.Pids, cmp.Or(cgroup("pids"), "counted 50 times a second"+remedy)},
		{"disk", means.Disk, "measured 10 times a second; no single file can be written past the limit"},
	}, nil
}
