package gateway

import (
	"net"
	"slices"
	"sync"
)

const (
	// maxHandshakes is for each address, so that one machine cannot keep the others out.
	maxHandshakes = 32
	// lobbySize is for all addresses together, since one machine can have many.
	lobbySize = 3 * maxHandshakes
)

// A lobby holds the connections that have not shown a key yet.
type lobby struct {
	mu    sync.Mutex
	conns []net.Conn // Oldest first.
}

func addressOf(conn net.Conn) string {
	address, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return address
}

// enter reports whether conn's address may begin one more handshake. In a full lobby the oldest is cut.
func (l *lobby) enter(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	address, same := addressOf(conn), 0
	for _, other := range l.conns {
		if addressOf(other) == address {
			same++
		}
	}
	if same >= maxHandshakes {
		return false
	}
	if l.conns = append(l.conns, conn); len(l.conns) > lobbySize {
		l.conns[0].Close()
		l.conns = slices.Delete(l.conns, 0, 1)
	}
	return true
}

func (l *lobby) leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns = slices.DeleteFunc(l.conns, func(other net.Conn) bool { return other == conn })
}
