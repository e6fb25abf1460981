// Package gateway is the host's SSH server. It gives each key a read-only view of
// the share over SFTP, and gives machines the control channel. Nothing else is offered.
package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/control"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage/share"
	"playpen/storage/tree"
)

const handshakeTimeout = 15 * time.Second

// Runs is the part of the host that machines talk to.
type Runs interface {
	// Serve speaks the control protocol with machine until stream ends or is closed.
	Serve(machine string, stream io.ReadWriteCloser)
	// Assigned returns the run with that ID if machine has been given it to execute.
	Assigned(machine, id string) (job.Run, bool)
}

// Rescuers is the part of the host that rescue systems talk to.
type Rescuers interface {
	// Serve is like that of Runs. The image is the one that InviteRescuer was given, and is empty for a stick.
	Serve(machine, image string, stream io.ReadWriteCloser)
}

// Options are the parts of a Gateway.
type Options struct {
	HostKey  ssh.Signer
	Ledger   *ledger.Ledger
	Share    share.Share
	Runs     Runs
	Rescuers Rescuers
	Logf     func(format string, args ...any)
	// Trusted signs the golden images.
	Trusted signing.PublicKey
}

// A Gateway serves SSH connections.
type Gateway struct {
	Options
	config  *ssh.ServerConfig
	indexes cache[*fileIndex]
	images  cache[signedImage]
	chunks  cache[*provisioning.Index]

	handshakes handshakes
	invited    invitedRescuers

	mu     sync.Mutex
	quotas map[string]*quota // By key.
}

// New returns a Gateway that is not yet serving.
func New(o Options) *Gateway {
	g := &Gateway{Options: o, quotas: map[string]*quota{}}
	g.invited.byMachine = map[string]*rescueInvitation{}
	g.indexes.capacity, g.images.capacity, g.chunks.capacity = tree.MaxFiles*3/2, 256, 8
	lines := control.NewLogLimiter() // A peer can repeat a request that fails as often as it likes.
	g.Logf = func(format string, args ...any) {
		if lines.Allow() {
			o.Logf(format, args...)
		}
	}
	secure := ssh.SupportedAlgorithms() // The defaults include SHA-1.
	algorithms := ssh.Config{KeyExchanges: secure.KeyExchanges, Ciphers: secure.Ciphers, MACs: secure.MACs}
	// Before 1.11, libssh2 signs with an RSA key only as ssh-rsa, which uses SHA-1. Many builds of curl use it.
	signatures := append(secure.PublicKeyAuths, ssh.KeyAlgoRSA)
	g.config = &ssh.ServerConfig{
		Config:                  algorithms,
		PublicKeyAuthAlgorithms: signatures,
		ServerVersion:           "SSH-2.0-Playpen",
		MaxAuthTries:            20, // An ssh-agent offers each of its keys in turn.
		PublicKeyCallback: func(c ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return g.identify(c, key, false)
		},
		VerifiedPublicKeyCallback: g.admit,
	}
	g.config.AddHostKey(o.HostKey)
	return g
}

// Serve accepts connections until ctx ends, then closes them all and returns.
func (g *Gateway) Serve(ctx context.Context, l net.Listener) {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			g.Logf("cannot accept a connection: %v", err)
			time.Sleep(time.Second)
			continue
		}
		wg.Go(func() {
			conn := newThrottledConn(conn)
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			g.handle(conn)
		})
	}
}

func (g *Gateway) handle(conn *throttledConn) {
	if !g.handshakes.add(conn) {
		return
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	server, channels, requests, err := ssh.NewServerConn(conn, g.config)
	g.handshakes.remove(conn)
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	go ssh.DiscardRequests(requests) // This refuses remote forwarding.

	p := &peer{caller: callerOf(server.Permissions), gateway: g, conn: conn}
	defer g.register(p)()
	// A revocation may have come between the handshake and now. A key that has come to enrol another is done.
	if p.isLetIn() {
		p.serve(channels)
		return
	}
	conn.Close()
	for request := range channels {
		_ = request.Reject(ssh.Prohibited, "")
	}
}

func (p *peer) isLetIn() bool {
	if p.isInvitedRescuer() {
		_, found := p.gateway.invited.byKey(p.Key)
		return found
	}
	member, err := p.gateway.Ledger.Members.ByKey(p.Key)
	return err == nil && member.Role.LetsIn()
}

// peers returns the connections that are open now.
func (g *Gateway) peers() (all []*peer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, q := range g.quotas {
		all = append(all, q.peers...)
	}
	return all
}

// Disconnect cuts every connection of a machine, but not those of its rescue stick. It does not wait.
func (g *Gateway) Disconnect(machine string) {
	for _, p := range g.peers() {
		if p.isMachine() && strings.EqualFold(p.Name, machine) {
			p.conn.Close()
		}
	}
}

// Prune cuts the connections of keys that have been revoked, or have become golden.
func (g *Gateway) Prune() {
	for _, p := range g.peers() {
		if !p.isLetIn() {
			p.conn.Close()
		}
	}
}
