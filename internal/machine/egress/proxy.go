// Package egress is a job's only way to the network. The job has no interface but
// loopback; the runner serves sockets in there, and connects on its behalf or has the host do so.
package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
)

// maxConnections is how many a job may have open through its Proxy. More have to wait.
const maxConnections = 256

// Where a job finds the Proxy. It cannot listen on a port below 1024 itself, so they are never in its way.
const (
	// usualProxyPort gives way to a port that the job is allowed.
	usualProxyPort = 888
	// NameServer is the UDP address at which Sockets.Names must be bound.
	NameServer = "127.0.0.1:53"
)

// Sockets are in the job's network namespace, where every address must be local.
type Sockets struct {
	// Listeners has one for each of Proxy.Addresses, in that order.
	Listeners []*os.File
	Names     *os.File
	// Attempts is a raw socket that gets the first packet of each IPv4 connection that is not to loopback.
	Attempts *os.File
}

// A Proxy passes on the connections that a job.Network allows, for one sandbox.
type Proxy struct {
	network job.Network
	policy  reach.Policy
	host    atomic.Pointer[Host]
	// traffic counts the connections that the machine makes itself.
	traffic    job.Traffic
	unconfined bool
	names      names
	// direct has the addresses that are served for programs that ignore $http_proxy, which names httpAt.
	direct []netip.AddrPort
	httpAt netip.AddrPort

	ctx   context.Context
	stop  context.CancelFunc
	work  sync.WaitGroup
	slots chan struct{}

	// flushes has a function for each packet socket, which handles what has arrived there.
	flushes []func()

	mu       sync.Mutex
	watchers []*watcher
}

// New returns a Proxy that is not yet serving.
func New(n job.Network, outside reach.Outside) (*Proxy, error) {
	policy, err := reach.NewPolicy(n, outside)
	if err != nil {
		return nil, err
	}
	p, rules := &Proxy{network: n, policy: policy}, policy.Rules
	p.slots = make(chan struct{}, maxConnections)
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.names.taken = func(addr netip.Addr) bool {
		return slices.ContainsFunc(rules, func(r job.Rule) bool { return r.Host == addr.String() })
	}
	if n.Internet {
		p.addDirect(netip.IPv4Unspecified(), 22, 80, 443)
	}
	for _, r := range rules {
		if r.Below {
			p.addDirect(netip.IPv4Unspecified(), r.Ports()...)
		}
	}
	for _, r := range rules {
		if addr, err := netip.ParseAddr(r.Host); err == nil {
			p.addDirect(addr, r.Ports()...)
		} else if !r.Below {
			p.addDirect(p.names.standIn(r.Host), r.Ports()...)
		}
	}
	p.addDirect(netip.MustParseAddr(job.Loopback), n.HostPorts...)
	for port := uint16(usualProxyPort); !p.httpAt.IsValid() || p.hasDirect(p.httpAt); port-- {
		p.httpAt = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	}
	return p, nil
}

func (p *Proxy) addDirect(addr netip.Addr, ports ...uint16) {
	for _, port := range ports {
		if at := netip.AddrPortFrom(addr, port); !p.hasDirect(at) {
			p.direct = append(p.direct, at)
		}
	}
}

func (p *Proxy) hasDirect(to netip.AddrPort) bool {
	wildcard := netip.AddrPortFrom(netip.IPv4Unspecified(), to.Port())
	return slices.Contains(p.direct, to) || to.Addr().Is4() && slices.Contains(p.direct, wildcard)
}

// Addresses returns where the Proxy needs to listen for TCP.
func (p *Proxy) Addresses() []netip.AddrPort {
	return append([]netip.AddrPort{p.httpAt}, p.direct...)
}

// Env returns the variables that point programs at the proxy.
func (p *Proxy) Env() map[string]string {
	proxy, direct := "http://"+p.httpAt.String(), "localhost,127.0.0.1,::1,0.0.0.0,playpen"
	return map[string]string{
		"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct,
		"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": direct,
	}
}

// Serve starts to answer on s, which stays the caller's to close.
func (p *Proxy) Serve(s Sockets) error {
	for i, file := range s.Listeners {
		l, err := net.FileListener(file)
		if err != nil {
			return err
		}
		p.listen(l, i == 0)
	}
	return errors.Join(p.receive(s.Names, p.answer), p.receive(s.Attempts, p.attempted))
}

func (p *Proxy) listen(l net.Listener, asHTTPProxy bool) {
	context.AfterFunc(p.ctx, func() { l.Close() })
	if asHTTPProxy {
		p.work.Go(func() { p.accept(l, p.serveHTTP) })
	} else {
		p.work.Go(func() { p.accept(l, p.serveDirect) })
	}
}

// Close cuts every connection.
func (p *Proxy) Close() {
	p.stop()
	p.work.Wait()
}

func (p *Proxy) accept(l net.Listener, serve func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // Out of descriptors, for now.
			continue
		}
		select {
		case p.slots <- struct{}{}:
		case <-p.ctx.Done():
			conn.Close()
			return
		}
		p.work.Go(func() {
			defer func() { <-p.slots }()
			defer p.closeWithProxy(conn)()
			serve(conn)
		})
	}
}

// closeWithProxy closes conn when the Proxy closes, or when the function returned is called.
func (p *Proxy) closeWithProxy(conn io.Closer) func() {
	unwatch := context.AfterFunc(p.ctx, func() { conn.Close() })
	return func() {
		unwatch()
		conn.Close()
	}
}

// serveDirect passes on a connection that the job made straight to an address.
func (p *Proxy) serveDirect(conn net.Conn) {
	to := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	if far, err := p.open(p.names.target(to)); err == nil {
		defer p.closeWithProxy(far)()
		splice(conn, conn, far)
	} else {
		_ = conn.(*net.TCPConn).SetLinger(0) // A reset, which no client takes for an empty answer.
	}
}
