package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// maxConnections is how many a job may have open through its Gate. More have to wait.
const maxConnections = 256

// Where a job finds the Gate. It cannot listen on a port below 1024 itself, so they are never in its way.
const (
	// usualProxyPort gives way to a port that the job is allowed.
	usualProxyPort = 888
	// NameServer is the UDP address at which Sockets.Names must be bound.
	NameServer = "127.0.0.1:53"
)

// Sockets are in the job's network namespace, where every address must be local.
type Sockets struct {
	// Listeners has one for each of Gate.Addresses, in that order.
	Listeners []*os.File
	Names     *os.File
	// Attempts is a raw socket that gets the first packet of each IPv4 connection that is not to loopback.
	Attempts *os.File
}

// A Gate holds one job to its Network.
type Gate struct {
	policy
	names names
	// doors are where a program that ignores the proxy is let through.
	doors   []netip.AddrPort
	proxyAt netip.AddrPort

	ctx   context.Context
	stop  context.CancelFunc
	work  sync.WaitGroup
	slots chan struct{}

	mu      sync.Mutex
	notices io.Writer
	told    map[string]bool
	denied  []job.Denial
}

// New returns a Gate that is not yet serving.
func New(n job.Network, outside Outside) (*Gate, error) {
	rules, err := n.Rules()
	if err != nil {
		return nil, err
	}
	g := &Gate{policy: policy{n.Internet, rules, outside}, slots: make(chan struct{}, maxConnections), told: map[string]bool{}}
	g.ctx, g.stop = context.WithCancel(context.Background())
	g.names.taken = func(addr netip.Addr) bool {
		return slices.ContainsFunc(rules, func(r job.Rule) bool { return r.Host == addr.String() })
	}
	if n.Internet {
		g.addDoors(netip.IPv4Unspecified(), 22, 80, 443)
	}
	for _, r := range rules {
		if r.Below {
			g.addDoors(netip.IPv4Unspecified(), r.Ports()...)
		}
	}
	for _, r := range rules {
		if addr, err := netip.ParseAddr(r.Host); err == nil {
			g.addDoors(addr, r.Ports()...)
		} else if !r.Below {
			g.addDoors(g.names.standIn(r.Host), r.Ports()...)
		}
	}
	for port := uint16(usualProxyPort); !g.proxyAt.IsValid() || g.hasDoor(g.proxyAt); port-- {
		g.proxyAt = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	}
	return g, nil
}

func (g *Gate) addDoors(addr netip.Addr, ports ...uint16) {
	for _, port := range ports {
		if door := netip.AddrPortFrom(addr, port); !g.hasDoor(door) {
			g.doors = append(g.doors, door)
		}
	}
}

func (g *Gate) hasDoor(to netip.AddrPort) bool {
	return slices.Contains(g.doors, to) || to.Addr().Is4() && slices.Contains(g.doors, netip.AddrPortFrom(netip.IPv4Unspecified(), to.Port()))
}

// Addresses returns where the Gate needs to listen for TCP.
func (g *Gate) Addresses() []netip.AddrPort {
	return append([]netip.AddrPort{g.proxyAt}, g.doors...)
}

// Env returns the variables that point programs at the proxy.
func (g *Gate) Env() map[string]string {
	proxy, direct := "http://"+g.proxyAt.String(), "localhost,127.0.0.1,::1,0.0.0.0,playpen"
	return map[string]string{
		"http_proxy": proxy, "https_proxy": proxy, "no_proxy": direct,
		"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": direct,
	}
}

// Serve starts to answer on s, which stays the caller's to close. Each denial, and each
// failure to connect, is written to notices once as a line.
func (g *Gate) Serve(s Sockets, notices io.Writer) error {
	g.notices = notices
	for i, file := range s.Listeners {
		l, err := net.FileListener(file)
		if err != nil {
			return err
		}
		context.AfterFunc(g.ctx, func() { l.Close() })
		if i == 0 {
			g.work.Go(func() { g.accept(l, g.proxy) })
		} else {
			g.work.Go(func() { g.accept(l, g.door) })
		}
	}
	return errors.Join(g.receive(s.Names, g.answer), g.receive(s.Attempts, g.attempted))
}

// Close cuts every connection, and returns what was denied. Nothing is written afterwards.
func (g *Gate) Close() []job.Denial {
	g.stop()
	g.work.Wait()
	return g.denied
}

func (g *Gate) accept(l net.Listener, serve func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // Out of descriptors, for now.
			continue
		}
		select {
		case g.slots <- struct{}{}:
		case <-g.ctx.Done():
			conn.Close()
			return
		}
		g.work.Go(func() {
			defer func() { <-g.slots }()
			defer g.closeWithGate(conn)()
			serve(conn)
		})
	}
}

// closeWithGate closes conn when the Gate closes, or when the function returned is called.
func (g *Gate) closeWithGate(conn net.Conn) func() {
	unwatch := context.AfterFunc(g.ctx, func() { conn.Close() })
	return func() {
		unwatch()
		conn.Close()
	}
}

// door passes on a connection that the job made straight to an address.
func (g *Gate) door(conn net.Conn) {
	to := conn.LocalAddr().(*net.TCPAddr).AddrPort()
	if far, err := g.open(g.names.target(to)); err == nil {
		defer g.closeWithGate(far)()
		splice(conn, conn, far)
	} else {
		_ = conn.(*net.TCPConn).SetLinger(0) // A reset, which no client takes for an empty answer.
	}
}

// open is connect, with the job's reader told why not.
func (g *Gate) open(t target) (net.Conn, error) {
	conn, err := g.connect(g.ctx, t)
	if d := (*denial)(nil); errors.As(err, &d) {
		g.report(d)
	} else if err != nil && g.ctx.Err() == nil {
		g.tell("failed "+t.String(), fmt.Sprintf("%s is allowed, but the machine cannot reach it: %v", t, err), nil)
	}
	return conn, err
}

func (g *Gate) report(d *denial) { g.tell(d.Target, d.Message, d) }

func (g *Gate) tell(key, line string, d *denial) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.told[key] || len(g.told) >= job.MaxDenials {
		return
	}
	if g.told[key] = true; d != nil {
		g.denied = append(g.denied, job.Denial(*d))
	}
	fmt.Fprintf(g.notices, "playpen: %s\n", text.Clip(line, 1000))
}

// splice copies both ways until both have ended. from is near, with any bytes that were read ahead.
func splice(from io.Reader, near, far net.Conn) {
	pass := func(to net.Conn, from io.Reader) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			near.Close()
			far.Close()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pass(near, far) })
	pass(far, from)
	back.Wait()
}
