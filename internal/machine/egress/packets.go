package egress

import (
	"context"
	"encoding/binary"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/protocol/reach"
)

// receive hands each packet on a socket to handle, and sends back what that returns.
func (p *Proxy) receive(socket *os.File, handle func(packet []byte) (reply []byte)) error {
	fd, err := unix.FcntlInt(socket.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = unix.SetNonblock(fd, true)
	own := os.NewFile(uintptr(fd), "packets")
	raw, err := own.SyscallConn()
	if err != nil {
		own.Close()
		return err
	}
	buf := make([]byte, 1500)
	var turn sync.Mutex // A flush must also wait for the packet that is being handled.
	next := func(fd uintptr) bool {
		turn.Lock()
		defer turn.Unlock()
		n, from, err := unix.Recvfrom(int(fd), buf, 0)
		if err != nil {
			return false
		}
		if reply := handle(buf[:n]); reply != nil {
			_ = unix.Sendto(int(fd), reply, 0, from)
		}
		return true
	}
	context.AfterFunc(p.ctx, func() { _ = own.SetReadDeadline(time.Now()) })
	p.flushes = append(p.flushes, func() {
		_ = raw.Control(func(fd uintptr) {
			for left := 1000; left > 0 && next(fd); left-- {
			}
		})
	})
	p.work.Go(func() {
		defer own.Close()
		for raw.Read(next) == nil {
		}
	})
	return nil
}

// attempted explains a connection that the kernel has refused, because nothing listens at its address.
func (p *Proxy) attempted(packet []byte) (noReply []byte) {
	if len(packet) < 20 || len(packet) < int(packet[0]&15)*4+4 {
		return nil
	}
	to := netip.AddrPortFrom(netip.AddrFrom4([4]byte(packet[16:20])), binary.BigEndian.Uint16(packet[(packet[0]&15)*4+2:]))
	t := p.names.target(to)
	if d := p.policy.Screen(t); d != nil {
		p.report(d)
	} else if !p.hasDirect(to) {
		const reason = ", as the program ignores $https_proxy and the port is not a usual one; to allow it, add %s"
		p.report(reach.Deny(t, reason, t.Flag()))
	}
	return nil
}
