package netboot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// binderName is a copy of playpen-serve that the owner may give the right to low ports. All that it is started for is
// Bind, which reads nothing from the network. So an upgrade, which would drop that right, need not replace it.
const binderName = "bind-ports"

// openPorts returns the sockets of listenerPorts, on one interface. The folder dir has the binder.
func openPorts(ctx context.Context, dir, interfaceName string) (sockets []*os.File, err error) {
	defer func() {
		if err != nil {
			closeAll(sockets)
			sockets = nil
		}
	}()
	for _, port := range listenerPorts {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return sockets, err
		}
		sockets = append(sockets, os.NewFile(uintptr(fd), "socket"))
		err = unix.BindToDevice(fd, interfaceName)
		if port == dhcpPort { // This computer may be the LAN's DHCP server too. Both then get each broadcast.
			err = errors.Join(err,
				unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
				unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_BROADCAST, 1))
		}
		if err != nil {
			return sockets, fmt.Errorf("cannot listen on %s: %w", interfaceName, err)
		}
	}
	for i, socket := range sockets {
		err := bind(int(socket.Fd()), listenerPorts[i])
		if errors.Is(err, unix.EACCES) {
			return sockets, runBinder(ctx, filepath.Join(dir, binderName), sockets)
		} else if err != nil {
			return sockets, err
		}
	}
	return sockets, nil
}

func bind(fd, port int) error {
	err := unix.Bind(fd, &unix.SockaddrInet4{Port: port})
	if errors.Is(err, unix.EADDRINUSE) {
		return inUse(port)
	}
	return err
}

func inUse(port any) error {
	return fmt.Errorf("UDP port %v: %w; a reset needs it, so stop any DHCP or TFTP server on this computer",
		port, unix.EADDRINUSE)
}

// Bind binds the sockets that a binder inherits. It returns the number of the error, as the binder's exit status.
func Bind() int {
	for i, port := range listenerPorts {
		var errno unix.Errno
		if errors.As(bind(3+i, port), &errno) {
			return int(errno)
		}
	}
	return 0
}

// runBinder has the binder bind the sockets. If it may not, the error has the command that lets it.
func runBinder(ctx context.Context, binder string, sockets []*os.File) error {
	if err := copyBinder(binder); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binder, "--"+BindFlag)
	cmd.Env, cmd.ExtraFiles = []string{}, sockets
	err := cmd.Run()
	switch unix.Errno(cmd.ProcessState.ExitCode()) {
	case 0:
		return nil
	case unix.EADDRINUSE:
		return inUse("67, 69 or 4011")
	case unix.EACCES:
		var volume unix.Statfs_t
		grant := "sudo setcap cap_net_bind_service=ep " + text.Quote(binder)
		if unix.Statfs(binder, &volume) == nil && volume.Flags&unix.ST_NOSUID != 0 { // There a file can have no rights.
			grant = "echo net.ipv4.ip_unprivileged_port_start=67 | sudo tee /etc/sysctl.d/playpen.conf && sudo sysctl --system"
		}
		return fmt.Errorf("this user may not open UDP ports 67 and 69; run `%s`, and try again", grant)
	}
	return fmt.Errorf("%s failed (%w); remove it, and run `playpen-reimage setup` again", binder, err)
}

// copyBinder makes the binder, unless it is there.
func copyBinder(binder string) error {
	if _, err := os.Stat(binder); err == nil {
		return nil
	}
	serve, err := home.Program("playpen-serve")
	if err != nil {
		return err
	}
	program, err := os.ReadFile(serve)
	if err != nil {
		return err
	}
	if err := storage.MakeDir(filepath.Dir(binder)); err != nil {
		return err
	}
	return storage.WriteFile(binder, program, 0o700)
}
