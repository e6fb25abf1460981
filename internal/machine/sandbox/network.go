//go:build linux

package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"playpen/internal/machine/egress"
)

// openSockets makes the sockets through which the runner serves the job's network, and
// sends them to the runner. They belong to this namespace wherever they are used.
func openSockets(runner int, listen []netip.AddrPort) error {
	if len(listen) == 0 {
		return nil
	}
	err := makeAllLocal(unix.AF_INET)
	if err == nil && slices.ContainsFunc(listen, func(a netip.AddrPort) bool { return a.Addr().Is6() }) {
		err = makeAllLocal(unix.AF_INET6)
	}
	send := func(fd int, failure error) {
		if err == nil {
			err = failure
		}
		if err == nil {
			err = sendFile(runner, fd)
		}
		unix.Close(fd)
	}
	send(bound(unix.SOCK_DGRAM, netip.MustParseAddrPort(egress.NameServer)))
	send(watchAttempts())
	for _, address := range listen {
		send(bound(unix.SOCK_STREAM, address))
	}
	return err
}

func bound(kind int, at netip.AddrPort) (int, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())})
	if at.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		err = errors.Join(unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1), unix.Bind(fd, address))
	}
	if err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, 1024)
	}
	if err != nil {
		err = fmt.Errorf("listen on %s: %w", at, err)
	}
	return fd, err
}

// watchAttempts returns the socket for egress.Sockets.Attempts.
func watchAttempts() (int, error) {
	const syn, ack = 0x02, 0x10
	raw, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: 16, Size: 1}, // The first byte of the destination.
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: 127, SkipTrue: 5},
		bpf.LoadMemShift{Off: 0},
		bpf.LoadIndirect{Off: 13, Size: 1}, // TCP's flags.
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: syn | ack},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: syn, SkipFalse: 1},
		bpf.RetConstant{Val: 128},
		bpf.RetConstant{Val: 0},
	})
	if err != nil {
		return -1, err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
	if err != nil {
		return fd, err
	}
	return fd, unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
		&unix.SockFprog{Len: uint16(len(raw)), Filter: (*unix.SockFilter)(unsafe.Pointer(&raw[0]))})
}

// makeAllLocal is `ip route add local default dev lo`.
func makeAllLocal(family uint8) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request := struct {
		unix.NlMsghdr
		unix.RtMsg
		unix.RtAttr
		Loopback uint32
	}{
		unix.NlMsghdr{Type: unix.RTM_NEWROUTE, Flags: unix.NLM_F_REQUEST | unix.NLM_F_CREATE | unix.NLM_F_ACK},
		unix.RtMsg{
			Family: family, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT,
			Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
		},
		unix.RtAttr{Len: unix.SizeofRtAttr + 4, Type: unix.RTA_OIF}, 1,
	}
	request.NlMsghdr.Len = uint32(unsafe.Sizeof(request))
	if _, err := unix.Write(fd, unsafe.Slice((*byte)(unsafe.Pointer(&request)), unsafe.Sizeof(request))); err != nil {
		return err
	}
	reply := make([]byte, 256)
	if _, err := unix.Read(fd, reply); err != nil {
		return err
	}
	if errno := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); errno != 0 {
		return fmt.Errorf("add a route: %w", unix.Errno(-errno))
	}
	return nil
}
