//go:build linux

package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox/limit"
)

// The argv[0] by which Init knows that it is PID 1 of a sandbox, or the supervisor of an unconfined job.
const (
	initName       = "playpen-sandbox"
	unconfinedName = "playpen-unconfined"
)

// The descriptors that a supervisor inherits.
const (
	// controlSocket carries a setup and then requests to the supervisor, and its reports back.
	controlSocket = 3
	// fileSocket carries sockets from the supervisor, and a command's files to it.
	fileSocket     = 4
	firstTasksFile = 5
)

// setup is the first message to a supervisor.
type setup struct {
	Folders
	Software
	Hide     []string
	Settings string
	Limits   limit.Config
	// Tasks is the length of Limits.Tasks.
	Tasks int
	// Listen has the addresses at which the proxy needs listeners.
	Listen []netip.AddrPort
	Live   bool
	// Authority is as in Spec.
	Authority string
}

// A request asks a supervisor to start a command, or else to send a TCP socket of that address family.
type request struct {
	Launch *launch
	Socket int
}

// A launch is a Command as a supervisor gets it. Its files come ahead of it.
type launch struct {
	Invocation
	Tag   Tag
	Files int
	// FileSize, if set, is the most that a file may be written up to. FileSizeNow is the soft limit.
	FileSize, FileSizeNow int64
}

// A report is what a supervisor says. The first says only whether the sandbox is ready.
type report struct {
	Error string `json:",omitempty"`
	// Tag names a command that has started as PID, or that has ended if Exit is set.
	// A PID with no Tag is another process that has died of SIGKILL.
	Tag  Tag
	PID  int
	Exit *Exit
	// Empty says that no process of the job is left.
	Empty bool
}

// maxReport caps each report.
const maxReport = 1 << 20

// A supervisor is the runner's handle on the process that all of a sandbox's others descend from.
type supervisor struct {
	process        *exec.Cmd
	confined       bool
	control, files *os.File
	reports        *json.Decoder
	unread         io.LimitedReader
	// sockets are those that openSockets has made.
	sockets []*os.File
	// turn keeps each request together with its files.
	turn      sync.Mutex
	destroyed sync.Once
}

// startConfined starts PID 1 of new namespaces.
func startConfined(spec setup) (*supervisor, error) {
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
	})
	if err != nil {
		return nil, unavailable(err)
	}
	return s, nil
}

// start executes this program again under name, and waits until it has set spec up.
func start(name string, spec setup, attributes *syscall.SysProcAttr) (*supervisor, error) {
	attributes.Setsid = true // The job gets no terminal, and no Ctrl-C that is meant for the runner.
	if spec.Limits.Cgroup != nil {
		attributes.UseCgroupFD, attributes.CgroupFD = true, int(spec.Limits.Cgroup.Fd())
	}
	control, theirControl, controlErr := socketPair(unix.SOCK_STREAM | unix.SOCK_NONBLOCK)
	files, theirFiles, err := socketPair(unix.SOCK_SEQPACKET)
	s := &supervisor{confined: name == initName, control: control, files: files}
	s.unread.R = control
	s.reports = json.NewDecoder(&s.unread)
	s.process = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name}, Env: []string{"GOMAXPROCS=1", "GOTRACEBACK=none"}, Dir: "/",
		ExtraFiles: append([]*os.File{theirControl, theirFiles}, spec.Limits.Tasks...), SysProcAttr: attributes,
	}
	if err = cmp.Or(controlErr, err); err == nil {
		err = s.process.Start()
	}
	closeAll([]*os.File{theirControl, theirFiles})
	if err != nil {
		closeAll([]*os.File{control, files})
		return nil, err
	}
	if err := s.setUp(spec); err != nil {
		s.destroy()
		return nil, err
	}
	return s, nil
}

func socketPair(kind int) (ours, theirs *os.File, _ error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fds[0]), "sandbox"), os.NewFile(uintptr(fds[1]), "runner"), nil
}

func (s *supervisor) setUp(spec setup) error {
	spec.Tasks = len(spec.Limits.Tasks)
	if err := json.NewEncoder(s.control).Encode(spec); err != nil {
		return err
	}
	sockets := 0
	if len(spec.Listen) > 0 {
		sockets = len(spec.Listen) + 2 // The name server's and the raw one come first.
	}
	s.sockets = receiveFiles(int(s.files.Fd()), sockets)
	ready, err := s.next()
	switch {
	case err != nil:
		return err
	case ready.Error != "":
		return errors.New(ready.Error)
	case len(s.sockets) != sockets:
		return errors.New("the sandbox has no sockets for its network")
	}
	return nil
}

func (s *supervisor) job() limit.Job {
	return limit.Job{Supervisor: s.process.Process.Pid, Confined: s.confined}
}

// next waits for a report.
func (s *supervisor) next() (r report, err error) {
	s.unread.N = maxReport
	err = s.reports.Decode(&r)
	return r, err
}

// launch asks for a command to be started with those files as its descriptors.
func (s *supervisor) launch(command launch, files []*os.File) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	for _, file := range files {
		if err := sendFile(int(s.files.Fd()), int(file.Fd())); err != nil {
			s.kill() // The files that have gone would be taken for the next command's.
			return err
		}
	}
	command.Files = len(files)
	return json.NewEncoder(s.control).Encode(request{Launch: &command})
}

// socket returns a TCP socket that belongs to the sandbox's network, wherever it is used.
func (s *supervisor) socket(family int) (*os.File, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	if err := json.NewEncoder(s.control).Encode(request{Socket: family}); err != nil {
		return nil, err
	}
	received := receiveFiles(int(s.files.Fd()), 1)
	if len(received) == 0 {
		return nil, errors.New("the sandbox gave no socket")
	}
	return received[0], nil
}

// kill kills every process of the sandbox.
func (s *supervisor) kill() {
	if s.confined {
		_ = s.process.Process.Kill()
		return
	}
	s.control.Close() // This tells the supervisor to kill them all.
	time.AfterFunc(10*time.Second, func() { _ = s.process.Process.Kill() })
}

// destroy kills the sandbox and waits until it is gone: the kernel lets PID 1 be
// reaped only after all others. It is safe for concurrent use.
func (s *supervisor) destroy() {
	s.destroyed.Do(func() {
		s.kill()
		_ = s.process.Wait()
		s.turn.Lock()
		defer s.turn.Unlock()
		closeAll(append(s.sockets, s.control, s.files))
	})
}
