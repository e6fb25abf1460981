package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/hostapi"
	"playpen/storage"
)

// Other is the socket of another server.
type Other interface {
	Status(context.Context) (hostapi.Status, error)
	StepAside(context.Context) error
}

// lock makes this the folder's only server. One that was started on demand gives way to a real one.
// If it is itself on demand and finds any other serving, it returns neither a lock nor an error.
func (s Server) lock(ctx context.Context) (io.Closer, error) {
	const maxUnanswered = 500
	asked := false
	for unanswered := 0; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		lock, err := storage.TryLock(string(s.Home))
		if !errors.Is(err, storage.ErrLocked) {
			return lock, err
		}
		status, err := s.Other.Status(ctx)
		switch {
		case err != nil: // The other is starting or stopping.
			unanswered++
			if unanswered > maxUnanswered {
				return nil, fmt.Errorf("another playpen-serve holds %s but does not answer; stop it", s.Home)
			}
		case s.OnDemand:
			return nil, nil
		case !status.OnDemand:
			return nil, fmt.Errorf("playpen-serve is already running for %s; use that one, or stop it first", s.Home)
		case len(status.LiveLocally) > 0:
			return nil, fmt.Errorf("the server that --local started keeps live workspaces (%s), whose processes would "+
				"end with it; stop them with `playpen stop NAME`, and try again", strings.Join(status.LiveLocally, ", "))
		default:
			if !asked {
				s.Logf("taking over from the server that --local started, once its runs have ended")
			}
			asked, unanswered = true, 0
			_ = s.Other.StepAside(ctx)
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil, ctx.Err()
}

// listen opens the ports of the share and of the embedded bucket.
func (s Server) listen(config home.HostConfig) (share, bucket net.Listener, err error) {
	ip, ports := config.Listen, [2]int{config.Port, config.Port + 1}
	if s.OnDemand { // Nobody asked for the network to be let in.
		ip, ports = "127.0.0.1", [2]int{}
	}
	if share, err = listenTCP(ip, ports[0], "share"); err != nil {
		return nil, nil, err
	}
	if bucket, err = listenTCP(ip, ports[1], "bucket"); err != nil {
		share.Close()
	}
	return share, bucket, err
}

func listenTCP(ip string, port int, what string) (net.Listener, error) {
	l, err := net.Listen("tcp", net.JoinHostPort(ip, strconv.Itoa(port)))
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		err = fmt.Errorf("port %d, for the %s, is already in use; stop the program that uses it, or "+
			"choose another with `playpen init --port N`", port, what)
	case errors.Is(err, syscall.EACCES):
		err = fmt.Errorf("port %d, for the %s, needs root; "+
			"choose one above 1023 with `playpen init --port N`", port, what)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		err = fmt.Errorf("%s is not an address of this computer; correct it with `playpen init --listen IP`", ip)
	}
	return l, err
}

// ownAddress is where a process on this computer finds l.
func ownAddress(l net.Listener) *net.TCPAddr {
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return &address
}
