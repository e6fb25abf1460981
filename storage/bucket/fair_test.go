package bucket

import (
	"net"
	"net/http"
	"testing"
)

type fakeConn struct {
	net.Conn
	from   byte
	closed bool
}

func (c *fakeConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, c.from)} }

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

func TestOneAddressCannotCrowdOutAnother(t *testing.T) {
	c := connectionLimiter{conns: map[string][]net.Conn{}}
	conns := []*fakeConn{{from: 1}}
	for range 3 * maxConnections {
		conns = append(conns, &fakeConn{from: 2})
	}
	conns = append(conns, &fakeConn{from: 3})
	for _, conn := range conns {
		c.track(conn, http.StateNew)
	}
	open := map[byte]int{}
	for _, conn := range conns {
		if !conn.closed {
			open[conn.from]++
		}
		c.track(conn, http.StateClosed)
	}
	if open[1] != 1 || open[2] != maxConnections-2 || open[3] != 1 || len(c.conns) != 0 {
		t.Errorf("open by address: %v; still tracked: %d", open, len(c.conns))
	}
}
