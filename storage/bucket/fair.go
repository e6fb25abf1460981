package bucket

import (
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxConnections = 512

// A crowd bounds the connections of a server. One too many costs the address that has
// the most its oldest, so that no machine can keep the others out by holding them all.
type crowd struct {
	mu    sync.Mutex
	conns map[string][]net.Conn // By address, oldest first.
}

// track is an http.Server's ConnState.
func (c *crowd) track(conn net.Conn, state http.ConnState) {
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
	total, greediest := 0, ""
	for address, conns := range c.conns {
		if total += len(conns); len(conns) > len(c.conns[greediest]) {
			greediest = address
		}
	}
	if total > maxConnections {
		oldest := c.conns[greediest][0]
		c.forget(greediest, oldest)
		if secure, ok := oldest.(interface{ NetConn() net.Conn }); ok {
			oldest = secure.NetConn() // TLS would wait to say goodbye.
		}
		oldest.Close()
	}
}

func (c *crowd) forget(address string, conn net.Conn) {
	if c.conns[address] = slices.DeleteFunc(c.conns[address], func(other net.Conn) bool { return other == conn }); len(c.conns[address]) == 0 {
		delete(c.conns, address)
	}
}
