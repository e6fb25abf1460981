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

// Init returns at once, unless this process was started as PID 1 of a sandbox. Then
// it does that job and exits, which makes the kernel kill whatever is left in there.
func Init() {
	if len(os.Args) == 1 && os.Args[0] == supervisorName {
		supervise()
	}
	if len(os.Args) != 1 || os.Args[0] != initName || os.Getpid() != 1 {
		return
	}
	// Capabilities belong to a thread, and the command inherits those of this one.
	runtime.LockOSThread()
	// PID 1 gets only the signals that it handles, and Go would die of several.
	signal.Notify(make(chan os.Signal, 1))
	syscall.CloseOnExec(3)
	control := os.NewFile(3, "runner")
	runner, reports := json.NewDecoder(control), json.NewEncoder(control)

	spec, err := takeOrders(runner)
	var realCgroup bool
	if err == nil {
		realCgroup, err = confine(spec)
	}
	if err != nil {
		_ = reports.Encode(report{Error: err.Error()})
		os.Exit(1)
	}
	// The job's own variables are decoded over these.
	launch := Launch{Env: map[string]string{}}
	if options := javaOptions(spec.Terms); options != "" && !realCgroup {
		launch.Env["JAVA_TOOL_OPTIONS"] = options
	}
	if reports.Encode(report{}) != nil || runner.Decode(&launch) != nil {
		os.Exit(1)
	}
	if launch.FileSize > 0 && lower(unix.RLIMIT_FSIZE, launch.FileSize, launch.FileSize) != nil {
		os.Exit(1)
	}
	go func() {
		// The socket ends when the runner dies. Pdeathsig would fire when one of its threads does.
		_ = runner.Decode(new(bool))
		os.Exit(1)
	}()
	finish(reports, execute(spec, launch, true, func() { allowOwnThreads(spec.Terms) }))
	select {} // The runner measures what the job has left, and then kills us.
}

// confine turns the new namespaces into the sandbox, and gives up the right to change them.
// It reports whether the job's limits show in a real cgroup.
func confine(spec Spec) (realCgroup bool, _ error) {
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
		{"open the network's sockets", func() error { return openSockets(parcelFile, spec.Listen) }},
		{"drop privileges", dropPrivileges},
		{"set the limits", func() error { return accept(spec.Terms) }},
		{"filter system calls", func() error { return filterCalls(len(spec.Terms.Processors) > 0) }},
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
