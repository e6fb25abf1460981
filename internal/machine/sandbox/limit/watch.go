//go:build linux

package limit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// A Job says where a job's processes are.
type Job struct {
	// Supervisor is the process that all of the job's descend from. It is not counted.
	Supervisor int
	// Confined says that it is PID 1 of a sandbox.
	Confined bool
}

// A Breach is a limit that a job has passed.
type Breach struct{ Outcome job.Outcome }

func (b *Breach) Error() string { return b.Outcome.Error }

// Watch calls stop with a *Breach when the job has passed a limit, and returns when ctx has ended.
func (g *Guard) Watch(ctx context.Context, stop func(error)) {
	var both sync.WaitGroup
	poll := func(every time.Duration, check func() *Breach) {
		for pause := every; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(g.pace(pause)):
			}
			began := time.Now()
			if breach := check(); breach != nil {
				stop(breach)
			}
			// Measuring a large job must not take the processor from it.
			pause = max(every, min(4*time.Since(began), 50*every))
		}
	}
	both.Go(func() { poll(100*time.Millisecond, g.watchDisk) })
	poll(20*time.Millisecond, g.CheckProcesses)
	both.Wait()
}

// pace lengthens a pause while no command runs, unless measuring is all that holds the job's memory.
func (g *Guard) pace(pause time.Duration) time.Duration {
	if g.Idle.Load() && g.Means.Memory == job.Kernel {
		return max(pause, 250*time.Millisecond)
	}
	return pause
}

// Memory returns about how much memory the job holds that the kernel cannot simply take back.
func (g *Guard) Memory() (bytes int64) {
	if dir := g.dir(memory); dir != "" {
		return sum(read(dir, "memory.stat"), "anon", "rss", "shmem") // The first two are the names under v2 and v1.
	}
	for _, p := range g.job.Processes() {
		bytes += sum(p.status, "RssAnon:", "RssShmem:") << 10
	}
	return bytes
}

// Check measures the job once, and returns nil if it is within its limits.
func (g *Guard) Check() *Breach {
	if breach := g.CheckProcesses(); breach != nil {
		return breach
	}
	return g.checkDisk(true)
}

// CheckProcesses is Check for memory and the number of processes alone.
func (g *Guard) CheckProcesses() *Breach {
	var processes []Process
	if g.Means.Memory == job.Watched || g.Means.Pids == job.Watched {
		processes = g.job.Processes()
	}
	switch {
	case g.overPids(processes):
		const format = "too many processes: the job passed its limit of %d processes and threads; give a higher --pids"
		return &Breach{job.Exited(job.ExitKilled, fmt.Sprintf(format, g.limits.Pids))}
	case g.overMemory(processes):
		const format = "out of memory: the job passed its limit of %s; give a larger --memory"
		return &Breach{job.Ended(job.OutOfMemory, fmt.Sprintf(format, text.Size(g.limits.Memory)))}
	}
	return nil
}

func (g *Guard) overPids(processes []Process) bool {
	if dir := g.dir(pids); dir != "" {
		return sum(read(dir, "pids.events"), "max") > 0
	}
	var threads int64
	for _, p := range processes {
		threads += sum(p.status, "Threads:")
	}
	return threads > g.limits.Pids
}

func (g *Guard) overMemory(processes []Process) bool {
	if dir := g.dir(memory); dir != "" && g.machine.v2 {
		return sum(read(dir, "memory.events"), "oom_kill") > 0
	} else if dir != "" {
		return sum(read(dir, "memory.oom_control"), "oom_kill") > 0
	}
	// Memory that is in files, whether or not it is mapped.
	var files, private, mapped int64
	var shm unix.Statfs_t
	if g.job.Confined && unix.Statfs(fmt.Sprintf("/proc/%d/root/dev/shm", g.job.Supervisor), &shm) == nil {
		files = int64(shm.Blocks-shm.Bfree) * shm.Bsize
	}
	unnamed, _ := unnamedFiles(processes, func(dev uint64) bool { return dev == memfdDevice() })
	files += unnamed.bytes
	for _, p := range processes {
		private += sum(p.status, "RssAnon:", "VmSwap:") << 10
		mapped += sum(p.status, "RssShmem:") << 10
	}
	if private+max(files, mapped) <= g.limits.Memory {
		return false
	}
	// That counted a page once for each process that shares it. This is exact, but slow.
	private, mapped = 0, 0
	for _, p := range processes {
		if shares, err := os.ReadFile(filepath.Join(p.dir, "smaps_rollup")); err == nil {
			private += sum(string(shares), "Pss_Anon:", "SwapPss:") << 10
			mapped += sum(string(shares), "Pss_Shmem:") << 10
		} else {
			private += sum(read(p.dir, "status"), "RssAnon:", "VmSwap:", "RssShmem:") << 10
		}
	}
	return private+max(files, mapped) > g.limits.Memory
}

var memfdDevice = sync.OnceValue(func() uint64 {
	var stat unix.Stat_t
	if fd, err := unix.MemfdCreate("probe", unix.MFD_CLOEXEC); err == nil {
		_ = unix.Fstat(fd, &stat)
		unix.Close(fd)
	}
	return stat.Dev
})

// unnamedFiles returns the size of the files that processes hold open on some devices, and
// that no folder lists. It also reports whether it could see into every process.
func unnamedFiles(processes []Process, on func(dev uint64) bool) (found usage, complete bool) {
	complete = true
	seen := map[[2]uint64]bool{}
	for _, p := range processes {
		open, err := os.ReadDir(filepath.Join(p.dir, "fd"))
		// One that is exiting is closed to us too, but holds nothing.
		complete = complete && (!os.IsPermission(err) || sum(read(p.dir, "status"), "VmSize:") == 0)
		found.files += filesPerProcess + int64(len(open))
		for _, e := range open {
			var stat unix.Stat_t
			err := unix.Stat(filepath.Join(p.dir, "fd", e.Name()), &stat)
			file := [2]uint64{stat.Dev, stat.Ino}
			if err == nil && stat.Nlink == 0 && on(stat.Dev) && !seen[file] {
				seen[file] = true
				found.bytes += stat.Blocks * 512
			}
		}
	}
	return found, complete
}
