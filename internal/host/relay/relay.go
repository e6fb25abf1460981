// Package relay makes a job's connections for it: those to a secret's server, those to a port of the host, and all of
// a fenced machine's. It judges each one by the signed job, and takes nothing on the machine's word.
package relay

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/wire"
)

// A Holder is what has a policy: a run, or one start of a live workspace.
type Holder struct {
	Run       string
	Workspace job.Workspace
	Start     int
}

// HolderOf returns the holder of a run's policy.
func HolderOf(run job.Run) Holder {
	if run.Live.InSandbox() {
		return Holder{Workspace: run.Workspace, Start: run.Live.Start}
	}
	return Holder{Run: run.ID}
}

// A Relay is safe for concurrent use.
type Relay struct {
	Outside reach.Outside
	// OwnPorts are those of Playpen itself, which no job may reach.
	OwnPorts []uint16
	// Roots returns the authorities that vouch for real servers.
	Roots func() *x509.CertPool
	// Seed is the secret from which the keys of the certificate authorities are derived.
	Seed []byte

	mu     sync.Mutex
	grants map[Holder]*Grant
	// open counts the connections of each machine, over all of its sessions.
	open map[string]int
}

// A Grant is what the relay does for one Holder, until that ends.
type Grant struct {
	Traffic job.Traffic

	relay   *Relay
	holder  Holder
	network job.Network
	life    context.Context
	end     context.CancelFunc

	authority func() (*authority, error)

	mu sync.Mutex
	// values holds the secrets, which are nowhere else on the host. supplied is closed once there are any.
	values   map[string]string
	supplied chan struct{}
	// former holds the values that others have replaced.
	former []map[string]string
}

// Grant returns the Grant of a holder that is alive and has that network. It makes one if need be.
func (r *Relay) Grant(h Holder, network job.Network) *Grant {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.grants == nil {
		r.grants = map[Holder]*Grant{}
	}
	if r.grants[h] == nil {
		g := &Grant{relay: r, holder: h, network: network, supplied: make(chan struct{})}
		g.life, g.end = context.WithCancel(context.Background())
		g.authority = sync.OnceValues(func() (*authority, error) { return newAuthority(r.Seed, h) })
		r.grants[h] = g
	}
	return r.grants[h]
}

// KeepOnly cuts the connections, and forgets the secrets, of the holders that are no longer alive.
func (r *Relay) KeepOnly(alive func(Holder) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for h, g := range r.grants {
		if !alive(h) {
			g.end()
			delete(r.grants, h)
		}
	}
}

// Supply gives it the values of its secrets. It ignores any others, and a set that is not whole.
func (g *Grant) Supply(values map[string]string) {
	own := map[string]string{}
	for _, secret := range g.network.ParsedSecrets() {
		if own[secret.Name] = values[secret.Name]; job.CheckSecretValue(secret.Name, own[secret.Name]) != nil {
			return
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.values == nil {
		close(g.supplied)
	}
	if g.values != nil && !maps.Equal(g.values, own) {
		g.former = append(g.former, g.values)
	}
	g.values = own
}

// secrets returns the values to send, and all that have ever been sent, which a server may still repeat.
func (g *Grant) secrets() (current map[string]string, ever []map[string]string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.values, append(slices.Clone(g.former), g.values)
}

// Authority returns the certificate that the job must trust, as PEM. It is empty for a job that has no secret.
func (g *Grant) Authority() (string, error) {
	if len(g.network.Secrets) == 0 {
		return "", nil
	}
	a, err := g.authority()
	if err != nil {
		return "", err
	}
	return a.pem(), nil
}

// Admit takes one of a machine's places for a connection, and returns the function that frees it.
func (r *Relay) Admit(machine string) (leave func(), _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open == nil {
		r.open = map[string]int{}
	}
	if r.open[machine] >= wire.MaxRelayed {
		return nil, wire.Final("this machine has its limit of %d connections through the host; close some", wire.MaxRelayed)
	}
	r.open[machine]++
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.open[machine]--
	}, nil
}

// Serve connects a stream to a server, if the job may reach that. It calls answer once, before it writes to the
// stream, and closes the stream before it returns. Fenced says that all of the job's connections come this way.
func (g *Grant) Serve(stream *wire.Stream, t reach.Target, fenced bool, answer func(wire.Connected, error)) {
	ctx, cancel := context.WithCancel(g.life)
	defer cancel()
	defer stream.Close()
	go func() {
		select {
		case <-stream.Ended():
			cancel()
		case <-ctx.Done():
			stream.Close()
		}
	}()
	server, err := g.dial(ctx, t, fenced)
	if denial, denied := errors.AsType[*reach.Denial](err); denied {
		answer(wire.Connected{Denied: denial.Message}, nil)
		return
	} else if err != nil {
		answer(wire.Connected{}, wire.Final("%v", err))
		return
	}
	defer server.Close()
	// Bytes that wait for a server which reads nothing must not keep the connection open beyond its holder.
	defer context.AfterFunc(g.life, func() { server.Close() })()
	g.Traffic.Add(job.Connection{Target: t.String(), Count: 1})
	counted := reach.Counted(server, t, &g.Traffic)
	if len(g.network.SecretsFor(t.Host, t.Port)) == 0 {
		answer(wire.Connected{}, nil)
		wire.Splice(server.(*net.TCPConn), counted, stream)
		return
	}
	answer(wire.Connected{Notice: g.awaitSecrets(ctx)}, nil)
	redial := func(ctx context.Context) (net.Conn, error) {
		conn, err := g.dial(ctx, t, fenced)
		if err != nil {
			return nil, err
		}
		return reach.Counted(conn, t, &g.Traffic), nil
	}
	g.standIn(ctx, stream, t, counted, redial)
}

// dial judges a target, and connects to the very address that it has judged.
func (g *Grant) dial(ctx context.Context, t reach.Target, fenced bool) (conn net.Conn, err error) {
	policy, err := reach.NewPolicy(g.network, g.relay.Outside)
	if err != nil {
		return nil, err
	}
	policy.AtHost, policy.OwnPorts = true, g.relay.OwnPorts
	switch {
	case g.network.IsHostPort(t.Host, t.Port):
		conn, err = policy.ConnectToLoopback(ctx, t)
	case fenced || len(g.network.SecretsFor(t.Host, t.Port)) > 0:
		conn, err = policy.Connect(ctx, t)
	default:
		err = reach.Deny(t, ", as the host connects only to a secret's server and to a host port for this machine")
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetWriteBuffer(wire.SocketBuffer)
	}
	return conn, err
}

// whyNoSecrets says what to do about secrets that were lost with an earlier playpen-serve.
func (g *Grant) whyNoSecrets() string {
	advice := "run the job again"
	if name := g.holder.Workspace.Name; name != "" {
		advice = fmt.Sprintf("give the same `playpen start` for %s again, which supplies them and changes nothing else", name)
	}
	return "playpen-serve has restarted, and no longer has this job's secrets; " + advice
}
