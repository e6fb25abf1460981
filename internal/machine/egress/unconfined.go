package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
)

// ServeUnconfined returns a Proxy on the machine's own loopback, for a job that has no sandbox. Such a job can reach
// whatever the machine can, so it is held to its policy only on a fenced machine.
func ServeUnconfined(n job.Network, outside reach.Outside) (*Proxy, error) {
	p, err := New(n, outside)
	if err != nil {
		return nil, err
	}
	p.unconfined = true
	for i, port := range append([]uint16{0}, n.HostPorts...) {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
		if err != nil {
			p.Close()
			const format = "an unconfined job needs the machine's own port %d: %w; stop the program that uses it"
			return nil, fmt.Errorf(format, port, errors.Unwrap(err))
		}
		if i == 0 {
			p.httpAt = netip.MustParseAddrPort(l.Addr().String())
		}
		p.listen(l, i == 0)
	}
	return p, nil
}
