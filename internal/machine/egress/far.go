package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// A Host makes the connections that the machine must not, or cannot.
type Host struct {
	// Fenced says that the machine can reach nothing else.
	Fenced  bool
	Connect func(ctx context.Context, host string, port uint16) (*wire.Stream, wire.Connected, error)
}

// UseHost says how to reach the host from now on. Call it before a command runs.
func (p *Proxy) UseHost(h Host) { p.host.Store(&h) }

// A farEnd is a connection to a server, made by the machine or by the host.
type farEnd interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// open connects to t. If it cannot, it tells the watchers why.
func (p *Proxy) open(t reach.Target) (far farEnd, err error) {
	who := "machine"
	switch host := p.host.Load(); {
	case host == nil && p.unconfined: // Any program on the machine can reach such a proxy, even before the job begins.
		err = errors.New("the job has not begun")
	case host != nil && p.goesByHost(t, host.Fenced):
		who = "host"
		far, err = p.connectByHost(host, t)
	default:
		far, err = p.connectDirectly(t)
	}
	if d, denied := errors.AsType[*reach.Denial](err); denied {
		p.report(d)
	} else if err != nil && p.ctx.Err() == nil {
		p.tell("failed "+t.String(), fmt.Sprintf("%s is allowed, but the %s cannot reach it: %v", t, who, err), nil)
	}
	return far, err
}

func (p *Proxy) goesByHost(t reach.Target, fenced bool) bool {
	addr, _ := netip.ParseAddr(t.Host)
	needsHost := p.network.IsHostPort(t.Host, t.Port) || len(p.network.SecretsFor(t.Host, t.Port)) > 0
	// What the policy denies by its name alone is denied here, with no need to ask.
	return needsHost || fenced && !addr.IsLoopback() && p.policy.Screen(t) == nil
}

func (p *Proxy) connectByHost(host *Host, t reach.Target) (farEnd, error) {
	stream, answer, err := host.Connect(p.ctx, t.Host, t.Port)
	switch {
	case err != nil:
		return nil, err
	case answer.Denied != "":
		return nil, &reach.Denial{Target: t.String(), Message: text.Clip(answer.Denied, 1000)}
	case answer.Notice != "":
		p.tell("notice "+t.String(), answer.Notice, nil)
	}
	return relayed{stream}, nil
}

type relayed struct{ *wire.Stream }

func (r relayed) CloseWrite() error {
	r.Stream.CloseWrite()
	return nil
}

func (p *Proxy) connectDirectly(t reach.Target) (farEnd, error) {
	policy := p.policy
	if host := p.host.Load(); p.unconfined && !host.Fenced {
		policy.Rules = []job.Rule{{Host: t.Host, Port: t.Port}}
	}
	conn, err := policy.Connect(p.ctx, t)
	if err != nil {
		return nil, err
	}
	p.traffic.Add(job.Connection{Target: t.String(), Count: 1})
	return reach.Counted(conn, t, &p.traffic), nil
}

// splice copies both ways until both have ended. from is near, with any bytes that were read ahead.
func splice(from io.Reader, near net.Conn, far farEnd) {
	pass := func(to interface {
		io.Writer
		CloseWrite() error
	}, from io.Reader) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			_ = near.(*net.TCPConn).SetLinger(0) // A reset, so that half of a download cannot pass for the whole.
			near.Close()
			far.Close()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(near.(*net.TCPConn), far) })
	pass(far, from)
	back.Wait()
}
