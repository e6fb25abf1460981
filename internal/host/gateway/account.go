package gateway

import (
	"slices"
	"sync"
	"sync/atomic"

	"playpen/storage/tree"
)

// What one key may make the host hold.
const (
	// maxConnections suits rclone, which opens a dozen.
	maxConnections = 16
	maxSFTP        = maxConnections + 4
	// maxListed is for the entries of all folders that are open.
	maxListed = tree.MaxFiles * 3 / 2
)

// An account is all the connections of one key. Gateway.mu guards peers and users.
type account struct {
	peers []*peer // Oldest first.
	// users also counts those that have been cut, and have yet to let go of what they hold.
	users int

	sftp, listed atomic.Int32
	// listing is held while a folder is read, as its size is not known before.
	listing sync.Mutex
}

// take adds n to a count, unless that would pass most.
func take(count *atomic.Int32, n int, most int32) bool {
	if count.Add(int32(n)) > most {
		count.Add(-int32(n))
		return false
	}
	return true
}

// register counts p against its key. Past the limit the oldest connection goes,
// since after a rollback or a sleep that one is dead without notice.
func (g *Gateway) register(p *peer) (unregister func()) {
	key := string(p.Key)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.accounts[key] == nil {
		g.accounts[key] = &account{}
	}
	a := g.accounts[key]
	p.account, a.users = a, a.users+1
	if a.peers = append(a.peers, p); len(a.peers) > maxConnections {
		a.peers[0].conn.Close()
		a.peers = slices.Delete(a.peers, 0, 1)
	}
	if a.users > 2*maxConnections {
		p.conn.Close()
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		a.peers = slices.DeleteFunc(a.peers, func(q *peer) bool { return q == p })
		if a.users--; a.users == 0 {
			delete(g.accounts, key)
		}
	}
}
