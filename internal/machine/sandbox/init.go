//go:build linux

package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Init returns at once, unless this process was started as the supervisor of a sandbox. Then it never returns.
func Init() {
	switch {
	case len(os.Args) != 1:
	case os.Args[0] == initName && os.Getpid() == 1:
		supervise(true)
	case os.Args[0] == unconfinedName:
		supervise(false)
	}
}

// supervise sets the sandbox up, and then serves the runner until it is killed or the runner dies.
func supervise(confined bool) {
	// Capabilities and v1 cgroups belong to a thread, and commands inherit those of this one.
	runtime.LockOSThread()
	// PID 1 gets only the signals that it handles, and Go would die of several.
	signal.Notify(make(chan os.Signal, 1))

	control := os.NewFile(controlSocket, "runner")
	runner, reports := json.NewDecoder(control), json.NewEncoder(control)
	spec, err := readSetup(runner)
	if spec.Live { // If the machine runs out of memory, the kernel is to kill these before the runner.
		_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	}
	realCgroup := true
	if err == nil && confined {
		realCgroup, err = confine(spec)
	} else if err == nil {
		err = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	if err != nil {
		_ = reports.Encode(report{Error: err.Error()})
		os.Exit(1)
	}
	p := parent{setup: spec, confined: confined, reports: reports, commands: map[int]Tag{}}
	if !realCgroup {
		p.javaOptions = javaOptions(spec.Limits)
	}
	p.serve(runner)
	if !confined { // In a PID namespace the kernel does this.
		killDescendants()
	}
	os.Exit(1)
}

// confine turns the new namespaces into the sandbox, and gives up the right to change them.
// It reports whether the job's limits show in a real cgroup.
func confine(spec setup) (realCgroup bool, _ error) {
	// Still as the runner's user, who alone may be able to reach the job's folders.
	mounts, err := gather(spec)
	if err != nil {
		return false, err
	}
	for _, step := range []struct {
		name string
		do   func() error
	}{
		// The v1 cgroups were joined after the first such namespace was made. In this one they are the root.
		{"make a cgroup namespace", func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) }},
		{"become the job's user", becomeJobUser},
		{"build the root", mounts.enter},
		{"set the host name", func() error { return unix.Sethostname([]byte("playpen")) }},
		{"bring up loopback", loopbackUp},
		{"open the network's sockets", func() error { return openSockets(fileSocket, spec.Listen) }},
		{"drop privileges", dropPrivileges},
		{"set the limits", func() error { return applyLimits(spec.Limits) }},
		{"filter system calls", func() error { return filterCalls(len(spec.Limits.Processors) > 0) }},
	} {
		if err := step.do(); err != nil {
			return false, fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return mounts.realCgroup, nil
}

func becomeJobUser() error {
	if os.Getuid() == insideID {
		return nil // An ordinary user's runner; its groups cannot be dropped.
	}
	if err := syscall.Setgroups(nil); err != nil {
		return err
	}
	if err := syscall.Setresgid(insideID, insideID, insideID); err != nil {
		return err
	}
	return syscall.Setresuid(insideID, insideID, insideID)
}

// loopbackUp lets the job's processes talk to each other. No other interface exists.
func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func dropPrivileges() error {
	// The runner's session keyring would be inherited, with any secrets in it.
	if _, err := unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0); err != nil && !errors.Is(err, unix.ENOSYS) {
		return err
	}
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // Past the last.
		} else if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	// The job has our user, but must not trace us or open our end of the socket.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}
