package gateway

import (
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/wire"
)

const maxChannels = 4

// A peer is one authenticated connection.
type peer struct {
	caller
	gateway *Gateway
	quota   *quota
	conn    *throttledConn

	channels, handles atomic.Int32
	hasControl        atomic.Bool
}

// isMachine reports whether the key is one that takes jobs, and not a reader's or a rescue stick's.
func (p *peer) isMachine() bool { return !p.Reader && !p.Rescue }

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

// session starts one subsystem, and refuses all else: shells, commands, terminals, agents.
func (p *peer) session(channel ssh.Channel, requests <-chan *ssh.Request) {
	var wg sync.WaitGroup
	defer wg.Wait()
	in := p.conn.receive(channel)
	started := false
	defer func() {
		if !started {
			in.Close()
		}
	}()
	for request := range requests {
		var serve func(io.Reader, io.Writer)
		var subsystem struct{ Name string }
		if !started && request.Type == "subsystem" && ssh.Unmarshal(request.Payload, &subsystem) == nil {
			serve = p.subsystem(subsystem.Name)
		}
		_ = request.Reply(serve != nil, nil)
		if serve != nil {
			started = true
			wg.Go(func() {
				defer channel.Close()
				serve(in, channel)
				in.Close()
				// Without a status, OpenSSH's scp reports failure after a good transfer.
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{}))
			})
		}
	}
}

func (p *peer) subsystem(name string) func(io.Reader, io.Writer) {
	switch {
	case name == "sftp" && reserve(&p.quota.sftp, 1, maxSFTP):
		return p.serveSFTP
	case name == wire.Subsystem && !p.Reader && !p.hasControl.Swap(true):
		return func(in io.Reader, out io.Writer) {
			// Close closes the whole connection, because closing only a channel would wait on the network.
			stream := struct {
				io.Reader
				io.Writer
				io.Closer
			}{in, out, p.conn}
			if p.Rescue {
				p.gateway.Rescuers.Serve(p.Name, p.onlyImage.String(), stream)
			} else {
				p.gateway.Runs.Serve(p.Name, stream)
			}
		}
	}
	return nil
}
