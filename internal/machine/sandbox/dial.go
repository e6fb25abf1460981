//go:build linux

package sandbox

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// dialSeconds bounds the wait for a server whose queue of connections is full.
const dialSeconds = 10

// Dial connects to a port on the sandbox's loopback, by IPv4 or else by IPv6.
func (s *Sandbox) Dial(port uint16) (net.Conn, error) {
	conn, err := s.dial(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)})
	if err == nil {
		return conn, nil
	}
	if conn, _ := s.dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: int(port)}); conn != nil {
		return conn, nil
	}
	return nil, err
}

func (s *Sandbox) dial(family int, to unix.Sockaddr) (net.Conn, error) {
	unanswered := s.endUnlessAnswered()
	socket, err := s.supervisor.socket(family)
	unanswered.Stop()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	fd := int(socket.Fd())
	if err := unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: dialSeconds}); err != nil {
		return nil, err
	}
	err = unix.Connect(fd, to)
	for errors.Is(err, unix.EINTR) {
		err = unix.Connect(fd, to)
	}
	if errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EALREADY) {
		return nil, unix.ETIMEDOUT
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, err
	}
	return net.FileConn(socket)
}
