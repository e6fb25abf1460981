//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// An Access is the runner's way to the files of a sandbox whose processes may be running. It has no more rights than
// they do: the kernel resolves each path within the sandbox's root, under its mounts and as its user.
type Access struct {
	spec Spec
	root *os.File
}

// WithAccess calls do on a thread that has the job's user for all files. Whatever else do needs must be open already,
// and it must not hand the work to other goroutines.
func (s *Sandbox) WithAccess(do func(Access) error) error {
	root, err := openFolder(fmt.Sprintf("/proc/%d/root", s.supervisor.job().Supervisor))
	if err != nil {
		return cmp.Or(s.Err(), err)
	}
	defer root.Close()
	// The supervisor is reaped only after the sandbox has ended, so until then no other process can have its PID.
	if err := s.Err(); err != nil {
		return err
	}
	access := Access{s.spec, root}
	uid, gid := Owner()
	if s.spec.Unconfined || uid == os.Geteuid() {
		return do(access)
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // It is never unlocked, so the thread ends with this goroutine.
		if err := becomeForFiles(uid, gid); err != nil {
			result <- err
			return
		}
		result <- do(access)
	}()
	return <-result
}

// becomeForFiles changes the user of this thread alone. Root's right to pass over permissions goes with it.
func becomeForFiles(uid, gid int) error {
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("setgroups", errno)
	}
	_, _ = unix.SetfsgidRetGid(gid)
	_, _ = unix.SetfsuidRetUid(uid)
	// Those calls report no failure, but each returns the ID that was in force.
	gidNow, _ := unix.SetfsgidRetGid(gid)
	uidNow, _ := unix.SetfsuidRetUid(uid)
	if uidNow != uid || gidNow != gid {
		return errors.New("the runner cannot act as the job's user")
	}
	return nil
}

// Resolve returns a path as the job would see it.
func (s *Sandbox) Resolve(path string) string { return s.spec.resolve(path) }

// ExpandHome replaces a ~ at the start of a path, as a shell does.
func (s *Sandbox) ExpandHome(path string) string {
	switch {
	case path != "~" && !strings.HasPrefix(path, "~/"):
		return path
	case s.spec.Unconfined:
		return s.spec.Home + path[1:]
	}
	return HomeDir + path[1:]
}

// Open opens what is at path, with the flags of open(2). It follows links as the job would.
func (a Access) Open(path string, flags int) (*os.File, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	fd, err := -1, error(unix.EAGAIN)
	// The kernel gives up on a path with ".." if anything was renamed meanwhile.
	for tries := 0; tries < 100 && (errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR)); tries++ {
		fd, err = unix.Openat2(int(a.root.Fd()), a.spec.resolve(path), &how)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// OpenFolder opens the folder at path. Nothing that is done through the result can leave that folder.
func (a Access) OpenFolder(path string) (*os.Root, error) {
	folder, err := a.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return os.OpenRoot(fmt.Sprintf("/proc/self/fd/%d", folder.Fd()))
}

// CheckReadable refuses an open file that is not a regular one, or that is in /proc. What the kernel shows there
// depends on who asks, and the runner may be shown more than the job.
func CheckReadable(f *os.File) (fs.FileInfo, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	var where unix.Statfs_t
	switch {
	case info.Mode()&fs.ModeNamedPipe != 0:
		return nil, errors.New("it is a named pipe")
	case info.Mode()&fs.ModeDevice != 0:
		return nil, errors.New("it is a device")
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case unix.Fstatfs(int(f.Fd()), &where) != nil || where.Type == unix.PROC_SUPER_MAGIC:
		return nil, errors.New("it is one of the kernel's virtual files; read it with a command, such as cat")
	}
	return info, nil
}

// OpenTerminal makes a pseudo-terminal in the sandbox. The job's end is for a Command's streams.
func (s *Sandbox) OpenTerminal() (ours, jobs *os.File, err error) {
	err = s.WithAccess(func(a Access) error {
		if ours, err = a.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK); err != nil {
			return err
		}
		raw, _ := ours.SyscallConn()
		_ = raw.Control(func(fd uintptr) { jobs, err = openPeer(fd) })
		if err != nil {
			ours.Close()
		}
		return err
	})
	return ours, jobs, err
}

func openPeer(terminal uintptr) (*os.File, error) {
	if err := unix.IoctlSetPointerInt(int(terminal), unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	// With IUTF8, Backspace erases a whole character.
	settings, err := unix.IoctlGetTermios(int(terminal), unix.TCGETS)
	if err == nil {
		settings.Iflag |= unix.IUTF8
		err = unix.IoctlSetTermios(int(terminal), unix.TCSETS, settings)
	}
	if err != nil {
		return nil, err
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, terminal, unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(peer, "terminal"), nil
}
