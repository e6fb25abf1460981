package bucket

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxConnections = 512

// A connectionLimiter bounds the connections of a server. At the limit it closes the oldest connection of the address
// that has the most, so that no machine can keep the others out.
type connectionLimiter struct {
	mu    sync.Mutex
	conns map[string][]net.Conn // By address, oldest first.
}

// track is an http.Server's ConnState.
func (c *connectionLimiter) track(conn net.Conn, state http.ConnState) {
	if state != http.StateNew && state != http.StateClosed {
		return
	}
	address, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == http.StateClosed {
		c.forget(address, conn)
		return
	}
	c.conns[address] = append(c.conns[address], conn)
	total, busiest := 0, ""
	for address, conns := range c.conns {
		total += len(conns)
		if len(conns) > len(c.conns[busiest]) {
			busiest = address
		}
	}
	if total > maxConnections {
		oldest := c.conns[busiest][0]
		c.forget(busiest, oldest)
		if secure, ok := oldest.(interface{ NetConn() net.Conn }); ok {
			oldest = secure.NetConn() // Closing the TLS layer would wait for the peer.
		}
		oldest.Close()
	}
}

func (c *connectionLimiter) forget(address string, conn net.Conn) {
	c.conns[address] = slices.DeleteFunc(c.conns[address], func(other net.Conn) bool { return other == conn })
	if len(c.conns[address]) == 0 {
		delete(c.conns, address)
	}
}
