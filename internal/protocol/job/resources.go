package job

import (
	"errors"
	"fmt"
)

// What a job may use unless its Limits say otherwise. Memory is ¾ of the machine's.
const (
	DefaultPids = 1024
	DefaultDisk = 8 << 30
)

// MaxSize is the highest limit on memory or disk.
const MaxSize = 1 << 50

// Resources are the Limits besides time. Zero leaves one at its default.
type Resources struct {
	Memory int64 `json:"memory_bytes,omitempty"`
	// MilliCPUs is in thousandths of a processor.
	MilliCPUs int64 `json:"milli_cpus,omitempty"`
	// Pids counts processes and threads.
	Pids int64 `json:"pids,omitempty"`
	Disk int64 `json:"disk_bytes,omitempty"`
}

// Check refuses limits under which nothing could start, or that no kernel takes.
func (r Resources) Check() error {
	outside := func(n, least, most int64) bool { return n != 0 && (n < least || n > most) }
	switch {
	case outside(r.Memory, 16<<20, MaxSize):
		return errors.New("--memory must be from 16M to 1024T; a number alone is bytes, so write it like 512M")
	case outside(r.Disk, 64<<10, MaxSize):
		return errors.New("--disk must be from 64K to 1024T; a number alone is bytes, so write it like 2G")
	case outside(r.MilliCPUs, 10, 4096_000):
		return errors.New("--cpus must be from 0.01 to 4096; write it like 2 or 0.5")
	case outside(r.Pids, 1, 4_000_000):
		return errors.New("--pids must be from 1 to 4000000; write it like 256")
	}
	return nil
}

// A Means is how a limit was held.
type Means string

// The means of holding a limit.
const (
	// Kernel says that the job could not pass the limit.
	Kernel Means = "kernel"
	// Watched says that the runner measured the job, to kill it once it had passed the limit.
	Watched Means = "watched"
	// Unlimited says that there was no such limit.
	Unlimited Means = "none"
)

// Enforcement is a machine's word on how each limit was held.
type Enforcement struct {
	Memory Means `json:"memory"`
	CPUs   Means `json:"cpus"`
	Pids   Means `json:"pids"`
	Disk   Means `json:"disk"`
}

func (e Enforcement) check() error {
	for _, m := range []Means{e.Memory, e.CPUs, e.Pids, e.Disk} {
		if m != Kernel && m != Watched && m != Unlimited && e != (Enforcement{}) {
			return fmt.Errorf("a limit cannot be held as %.20q", m)
		}
	}
	return nil
}

func (e Enforcement) String() string {
	if e == (Enforcement{}) {
		return ""
	}
	return fmt.Sprintf("memory: %s, cpus: %s, pids: %s, disk: %s", e.Memory, e.CPUs, e.Pids, e.Disk)
}
