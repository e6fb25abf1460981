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
	// controlSocket carries a setup and a launch to the supervisor, and its reports back.
	controlSocket = 3
	// fileSocket carries the network's sockets from the supervisor, and a command's streams to it.
	fileSocket     = 4
	firstTasksFile = 5
)

// streamCount is the number of a command's streams: stdin, stdout and stderr.
const streamCount = 3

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
}

// launch tells a supervisor to run a command.
type launch struct {
	Args []string
	Env  map[string]string `json:",omitempty"`
	// FileSize, if set, is the most that a file may be written up to.
	FileSize int64

	streams []*os.File
}

// report is what a supervisor says, when the sandbox is ready and when the command has ended.
// If processes remain then, it reports once more when they have ended too.
type report struct {
	Error string
	Exit  Exit
	// Empty says that no process of the job is left.
	Empty bool
}

// A supervisor is the runner's handle on the process that all of a sandbox's others descend from.
type supervisor struct {
	process        *exec.Cmd
	confined       bool
	control, files *os.File
	reports        *json.Decoder
	// sockets are those that openSockets has made.
	sockets []*os.File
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
	s.reports = json.NewDecoder(io.LimitReader(control, 1<<20))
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
	var ready report
	switch err := s.reports.Decode(&ready); {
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

// run executes the command, waits, and gives the processes that remain a moment to finish. It calls ended
// while what the job left is still there. When it returns, every process of the job is dead, and killed
// names those that had to be killed. If kill came before the command's end, the error is not nil.
func (s *supervisor) run(command launch, ended func()) (_ Exit, killed []string, err error) {
	for _, stream := range command.streams {
		err = cmp.Or(err, sendFile(int(s.files.Fd()), int(stream.Fd())))
	}
	if err == nil {
		err = json.NewEncoder(s.control).Encode(command)
	}
	var end report
	if err == nil {
		err = s.reports.Decode(&end)
	}
	if err == nil && !end.Empty {
		killed, end.Empty = s.awaitRemaining()
	}
	ended()
	if !end.Empty {
		s.destroy()
	}
	if err != nil {
		return Exit{}, nil, fmt.Errorf("the sandbox died: %w", err)
	}
	return end.Exit, killed, nil
}

// kill kills every process of the sandbox. It may be called beside run.
func (s *supervisor) kill() {
	if s.confined {
		_ = s.process.Process.Kill()
		return
	}
	s.control.Close() // This tells the supervisor to kill them all.
	time.AfterFunc(10*time.Second, func() { _ = s.process.Process.Kill() })
}

// destroy kills the sandbox and waits until it is gone: the kernel lets PID 1 be
// reaped only after all others. A second call does nothing.
func (s *supervisor) destroy() {
	if s.process.ProcessState != nil {
		return
	}
	s.kill()
	_ = s.process.Wait()
	closeAll(append(s.sockets, s.control, s.files))
}
