package gateway

import (
	"slices"
	"sync"
	"sync/atomic"

	"playpen/storage/tree"
)

// These limit what one key may make the host hold.
const (
	// maxConnections suits rclone, which opens a dozen.
	maxConnections = 16
	maxSFTP        = maxConnections + 4
	// maxListed is for the entries of all folders that are open.
	maxListed = tree.MaxFiles * 3 / 2
)

// A quota counts what one key holds, over all of its connections. Gateway.mu guards peers and users.
type quota struct {
	peers []*peer // Oldest first.
	// users also counts the connections that have been cut but have not yet released their resources.
	users int

	sftp, listed atomic.Int32
	// listing is held while a folder is read, as its size is not known before.
	listing sync.Mutex
}

// reserve adds n to a count, unless that would pass most.
func reserve(count *atomic.Int32, n int, most int32) bool {
	if count.Add(int32(n)) > most {
		count.Add(-int32(n))
		return false
	}
	return true
}

// register counts p against its key. Past the limit the oldest connection is cut, since
// a machine that was rolled back or went to sleep leaves dead connections behind.
func (g *Gateway) register(p *peer) (unregister func()) {
	key := string(p.Key)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.quotas[key] == nil {
		g.quotas[key] = &quota{}
	}
	q := g.quotas[key]
	p.quota = q
	q.users++
	q.peers = append(q.peers, p)
	if len(q.peers) > maxConnections {
		q.peers[0].conn.Close()
		q.peers = slices.Delete(q.peers, 0, 1)
	}
	if q.users > 2*maxConnections {
		p.conn.Close()
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		q.peers = slices.DeleteFunc(q.peers, func(other *peer) bool { return other == p })
		q.users--
		if q.users == 0 {
			delete(g.quotas, key)
		}
	}
}
