package gateway

import (
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"playpen/internal/ledger"
	"playpen/internal/wire"
)

const maxChannels = 4

// A peer is one authenticated connection.
type peer struct {
	ledger.Member
	gateway *Gateway
	conn    net.Conn

	channels, handles atomic.Int32
	hasControl        atomic.Bool
}

// register counts p against its key. Past the limit the oldest connection goes,
// since after a rollback or a sleep that one is dead without notice.
func (g *Gateway) register(p *peer) (unregister func()) {
	key := string(p.Key)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.peers[key] = append(g.peers[key], p); len(g.peers[key]) > maxConnections {
		g.peers[key][0].conn.Close()
		g.peers[key] = g.peers[key][1:]
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.peers[key] = slices.DeleteFunc(g.peers[key], func(q *peer) bool { return q == p }); len(g.peers[key]) == 0 {
			delete(g.peers, key)
		}
	}
}

func (p *peer) serve(channels <-chan ssh.NewChannel) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for request := range channels {
		switch {
		case request.ChannelType() != "session":
			_ = request.Reject(ssh.Prohibited, "Playpen forwards nothing")
		case p.channels.Load() >= maxChannels:
			_ = request.Reject(ssh.ResourceShortage, "too many sessions on one connection")
		default:
			if channel, requests, err := request.Accept(); err == nil {
				p.channels.Add(1)
				wg.Go(func() {
					defer p.channels.Add(-1)
					p.session(channel, requests)
				})
			}
		}
	}
}

// session starts one subsystem, and says no to all else: shells, commands, terminals, agents.
func (p *peer) session(channel ssh.Channel, requests <-chan *ssh.Request) {
	var wg sync.WaitGroup
	defer wg.Wait()
	started := false
	for request := range requests {
		var serve func(ssh.Channel)
		var subsystem struct{ Name string }
		if !started && request.Type == "subsystem" && ssh.Unmarshal(request.Payload, &subsystem) == nil {
			serve = p.subsystem(subsystem.Name)
		}
		_ = request.Reply(serve != nil, nil)
		if serve != nil {
			started = true
			wg.Go(func() {
				defer channel.Close()
				serve(channel)
				// Without a status, OpenSSH's scp reports failure after a good transfer.
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{}))
			})
		}
	}
}

func (p *peer) subsystem(name string) func(ssh.Channel) {
	switch {
	case name == "sftp":
		return p.serveSFTP
	case name == wire.Subsystem && !p.Reader && !p.hasControl.Swap(true):
		return func(channel ssh.Channel) {
			// Closing a channel waits on the network; closing the connection never does.
			p.control().Serve(p.Name, struct {
				io.ReadWriter
				io.Closer
			}{channel, p.conn})
		}
	}
	return nil
}
