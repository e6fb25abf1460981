package gateway

import (
	"net"
	"slices"
	"sync"
)

const (
	// maxHandshakes is for each address, so that one machine cannot keep the others out.
	maxHandshakes = 32
	// maxAllHandshakes is for all addresses together, since one machine can have many addresses.
	maxAllHandshakes = 3 * maxHandshakes
)

// handshakes holds the connections that have not shown a key yet.
type handshakes struct {
	mu    sync.Mutex
	conns []net.Conn // Oldest first.
}

func addressOf(conn net.Conn) string {
	address, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return address
}

// add reports whether conn's address may begin one more handshake. Past the limit for all, the oldest is cut.
func (h *handshakes) add(conn net.Conn) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	address, same := addressOf(conn), 0
	for _, other := range h.conns {
		if addressOf(other) == address {
			same++
		}
	}
	if same >= maxHandshakes {
		return false
	}
	h.conns = append(h.conns, conn)
	if len(h.conns) > maxAllHandshakes {
		h.conns[0].Close()
		h.conns = slices.Delete(h.conns, 0, 1)
	}
	return true
}

func (h *handshakes) remove(conn net.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns = slices.DeleteFunc(h.conns, func(other net.Conn) bool { return other == conn })
}
