package doctor

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/version"
)

const (
	serverTimeout = 15 * time.Second
	restartServer = "restart playpen-serve"
)

// A serverState is what playpen-serve says of itself, or why it does not.
type serverState struct {
	hostapi.Status
	hostapi.About
	err error
}

// serving reports whether machines can connect.
func (s serverState) serving() bool { return s.err == nil && !s.OnDemand }

func (d *doctor) askServer(ctx context.Context) (s serverState) {
	ctx, cancel := context.WithTimeoutCause(ctx, serverTimeout, errors.New("playpen-serve does not answer; restart it"))
	defer cancel()
	s.Status, s.err = d.Socket.Status(ctx)
	if s.err == nil {
		s.About, s.err = d.Socket.About(ctx)
	}
	return s
}

// checkServer counts a stopped server as a fault only if machines need it, because --local starts its own.
func (d *doctor) checkServer(s serverState, needed bool) {
	down := map[bool]verdict{false: warning, true: faulty}[needed]
	switch {
	case errors.Is(s.err, socket.ErrDown), s.OnDemand:
		d.add(down, "server", "start it with `playpen-serve`, or as a service with `playpen-serve install`",
			"playpen-serve is not running, so only --local works")
	case !d.passes("server", s.err, restartServer):
	case s.Release != version.String():
		d.add(warning, "server", restartServer, "playpen-serve is version %s, and playpen %s", s.Release, version.String())
	default:
		d.ok("server", "playpen-serve %s is running", s.Release)
	}
}

func (d *doctor) checkSettings(config home.HostConfig, s serverState) {
	if s.serving() && s.Settings != d.Home.Fingerprint(config) {
		d.add(warning, "server", restartServer,
			"the settings have changed since playpen-serve started, and it still uses the old ones")
	}
}

// checkPorts connects to the ports of a running server, and otherwise checks that they are free.
func (d *doctor) checkPorts(ctx context.Context, config home.HostConfig, s serverState) {
	if s.err != nil && !errors.Is(s.err, socket.ErrDown) {
		return // It may well hold them itself.
	}
	for i, what := range []string{"the share", "the embedded bucket"} {
		if s.serving() {
			c, err := (&net.Dialer{Timeout: serverTimeout}).DialContext(ctx, "tcp", s.Ports[i])
			if d.passes("ports", err, "let the port through this computer's firewall, or "+restartServer) {
				c.Close()
				d.ok("ports", "%s answers on %s", what, s.Ports[i])
			}
			continue
		}
		address := net.JoinHostPort(config.Listen, strconv.Itoa(config.Port+i))
		l, err := net.Listen("tcp", address)
		switch {
		case err == nil:
			l.Close()
			d.ok("ports", "%s is free for %s", address, what)
		case errors.Is(err, syscall.EADDRNOTAVAIL):
			d.add(faulty, "ports", "correct it with `playpen init --listen IP`",
				"listen is %s, which is not an address of this computer", config.Listen)
			return
		case errors.Is(err, syscall.EADDRINUSE):
			d.add(faulty, "ports", "stop that program, or choose another with `playpen init --port N`",
				"%s, for %s, is in use by another program", address, what)
		default:
			d.add(faulty, "ports", "choose one above 1023 with `playpen init --port N`",
				"cannot listen on %s for %s: %v", address, what, errors.Unwrap(err))
		}
	}
}

// checkAddresses checks IP addresses only, because a name may resolve differently on a machine.
func (d *doctor) checkAddresses(config home.HostConfig) {
	own, err := net.InterfaceAddrs()
	for _, address := range config.Addresses {
		ip, notIP := netip.ParseAddr(address)
		if err != nil || notIP != nil || ip.IsLoopback() {
			continue
		}
		isIP := func(a net.Addr) bool { n, ok := a.(*net.IPNet); return ok && n.IP.Equal(ip.AsSlice()) }
		if !slices.ContainsFunc(own, isIP) {
			d.add(warning, "addresses", "unless a router forwards it, give the present one with `playpen init --address HOST`",
				"invitations carry %s, which this computer does not have", address)
		} else if config.LoopbackOnly() {
			d.add(warning, "addresses", "run `playpen init --listen 0.0.0.0`",
				"invitations carry %s, but the host listens only on %s", address, config.Listen)
		}
	}
}
