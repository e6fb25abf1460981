//go:build linux

// Package sandbox runs one command in new user, mount, PID, network, IPC and UTS
// namespaces, under a root that holds only an allow list. The program executes
// itself again to be PID 1 in there, so main must call Init first.
package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/egress"
	"playpen/internal/machine/sandbox/limit"
)

// What a job sees.
const (
	WorkDir   = "/work"
	HomeDir   = "/home/playpen"
	WheelsDir = "/playpen/wheels"
	// insideID is the job's user and group. It is not 0, so that no exec regains privilege.
	insideID = 1000
)

// initName is the argv[0] by which Init knows that it is PID 1 of a sandbox.
const initName = "playpen-sandbox"

// A Spec describes a sandbox. The folders and files that it lends the job must
// belong to Owner.
type Spec struct {
	// Work, Home and Temp become the writable WorkDir, HomeDir and /tmp.
	Work, Home, Temp string
	// Hide lists folders that must not show even if they lie within the allow list.
	Hide []string
	// Root, if set, is the job's root in place of the machine's system. See PrepareRoot.
	Root string
	// Path is the PATH of that root, and ImageEnv its other variables, for the caller to put in a Launch.
	Path     string
	ImageEnv map[string]string `json:"-"`
	// Wheels, if set, is shown read-only as WheelsDir.
	Wheels string
	// Settings, if set, is a private folder in which to keep the copy of packages' settings for /etc.
	Settings string
	// Terms hold the job to its limits.
	Terms limit.Terms
	// Listen, if set, asks for Sockets with listeners at those addresses.
	Listen []netip.AddrPort

	// Stdin is nil for none.
	Stdin, Stdout, Stderr *os.File `json:"-"`
}

// A Launch is what a sandbox learns only when its job starts, so that it can be built before there is one.
type Launch struct {
	Command []string
	// Env is added to a small fixed environment. Nothing is inherited.
	Env map[string]string `json:",omitempty"`
	// FileSize, if set, is the most that a file may be written up to.
	FileSize int64
}

// An Exit is how the command ended.
type Exit struct {
	// Status is as in a shell: 126 or 127 if it could not be started, 128+N for signal N.
	Status int
	// Reason explains a status that the command did not choose.
	Reason string
}

// The files that PID 1 inherits, after its end of the control socket.
const (
	parcelFile     = 4
	firstTasksFile = 5
)

// orders are what PID 1 is told first.
type orders struct {
	Spec
	// Tasks is the length of Terms.Tasks.
	Tasks int
}

// report is what PID 1 says, when the sandbox is ready and when the command has ended.
// If processes remain then, it reports once more when they have ended too.
type report struct {
	Error string
	Exit  Exit
	// Empty says that no process of the job is left, and that its streams are closed.
	Empty bool
}

// A Sandbox is built and waiting for Run.
type Sandbox struct {
	init    *exec.Cmd
	control *os.File
	reports *json.Decoder
	// supervised is set for an unconfined job, whose processes do not die with init.
	supervised bool
	// env is what an unconfined job has beneath its own variables.
	env     map[string]string
	sockets []*os.File
	// stderr is our own way into the job's, until the job has ended. It may be nil.
	stderr *os.File
}

// New builds a sandbox and executes nothing in it yet. It dies with this process.
func New(spec Spec) (*Sandbox, error) {
	if spec.Root == "" && spec.Settings != "" {
		if err := copySettings(spec.Settings); err != nil {
			return nil, fmt.Errorf("cannot copy the settings in /etc for the job: %w", err)
		}
	}
	uid, gid := Owner()
	s, err := start(initName, spec, &syscall.SysProcAttr{
		Cloneflags:                 newNamespaces,
		UidMappings:                []syscall.SysProcIDMap{{ContainerID: insideID, HostID: uid, Size: 1}},
		GidMappings:                []syscall.SysProcIDMap{{ContainerID: insideID, HostID: gid, Size: 1}},
		GidMappingsEnableSetgroups: os.Geteuid() == 0,
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP,
			unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
		},
		Setsid: true, // No terminal, and no Ctrl-C meant for the runner.
	})
	if err != nil {
		return nil, unavailable(err)
	}
	return s, nil
}

// start executes this program again under name, and waits until it is ready for spec.
func start(name string, spec Spec, attributes *syscall.SysProcAttr) (*Sandbox, error) {
	parcel, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(parcel[0])
	sender := os.NewFile(uintptr(parcel[1]), "parcel")
	defer sender.Close()
	if spec.Terms.Cgroup != nil {
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(spec.Terms.Cgroup.Fd())
	}
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "sandbox"), os.NewFile(uintptr(fds[1]), "runner")
	s := &Sandbox{control: ours, reports: json.NewDecoder(io.LimitReader(ours, 1<<20)), init: &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name}, Env: []string{"GOMAXPROCS=1", "GOTRACEBACK=none"}, Dir: "/",
		ExtraFiles: append([]*os.File{theirs, sender}, spec.Terms.Tasks...), SysProcAttr: attributes,
	}}
	s.lend(spec)
	err = s.init.Start()
	theirs.Close()
	sender.Close()
	if err != nil {
		ours.Close()
		return nil, err
	}
	var ready report
	if err = json.NewEncoder(ours).Encode(orders{spec, len(spec.Terms.Tasks)}); err == nil {
		s.sockets = receiveSockets(parcel[0])
		err = s.reports.Decode(&ready)
	}
	if err == nil && ready.Error != "" {
		err = errors.New(ready.Error)
	}
	if err == nil && spec.Stderr != nil {
		s.stderr, err = duplicate(spec.Stderr)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// lend hands over the job's streams. Those that are nil become /dev/null.
func (s *Sandbox) lend(spec Spec) {
	if spec.Stdin != nil {
		s.init.Stdin = spec.Stdin
	}
	if spec.Stdout != nil {
		s.init.Stdout = spec.Stdout
	}
	if spec.Stderr != nil {
		s.init.Stderr = spec.Stderr
	}
}

// Job says where the job's processes will be.
func (s *Sandbox) Job() limit.Job {
	return limit.Job{Supervisor: s.init.Process.Pid, Confined: !s.supervised}
}

// Sockets returns what Spec.Listen asked for. They are closed with the sandbox.
func (s *Sandbox) Sockets() (egress.Sockets, error) {
	if len(s.sockets) < 3 {
		return egress.Sockets{}, errors.New("the sandbox has no sockets for its network")
	}
	return egress.Sockets{Names: s.sockets[0], Attempts: s.sockets[1], Listeners: s.sockets[2:]}, nil
}

// Run executes the command, waits, and gives the processes that remain a moment to finish. It
// calls ended while what the job left is still there. When it returns, every process of the job
// is dead. If Kill came before the command's end, the error is not nil.
// The caller must still Close, which takes the kernel some milliseconds.
func (s *Sandbox) Run(launch Launch, ended func()) (Exit, error) {
	defer s.stderr.Close()
	if s.env != nil {
		maps.Copy(s.env, launch.Env)
		launch.Env = s.env
	}
	var end report
	err := json.NewEncoder(s.control).Encode(launch)
	if err == nil {
		err = s.reports.Decode(&end)
	}
	var remaining []string
	if err == nil && !end.Empty {
		remaining, end.Empty = s.awaitRemaining()
	}
	ended()
	if !end.Empty {
		s.destroy()
	}
	if len(remaining) > 0 && s.stderr != nil {
		fmt.Fprintln(s.stderr, killedNotice(remaining))
	}
	if err != nil {
		return Exit{}, fmt.Errorf("the sandbox died: %w", err)
	}
	return end.Exit, nil
}

// Kill kills every process of the sandbox. It may be called beside Run.
func (s *Sandbox) Kill() {
	if !s.supervised {
		_ = s.init.Process.Kill()
		return
	}
	s.control.Close() // The supervisor's sign to kill them all.
	time.AfterFunc(10*time.Second, func() { _ = s.init.Process.Kill() })
}

// Close kills the sandbox and waits until it is gone: the kernel lets PID 1 be
// reaped only after all others. Closing again does nothing.
func (s *Sandbox) Close() {
	s.destroy()
	s.stderr.Close()
}

func (s *Sandbox) destroy() {
	if s.init.ProcessState != nil {
		return
	}
	s.Kill()
	_ = s.init.Wait()
	s.control.Close()
	for _, socket := range s.sockets {
		socket.Close()
	}
}
