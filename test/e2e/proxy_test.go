//go:build linux

package e2e

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// A proxy stands between a machine and the share's port, to count and to cut.
type proxy struct {
	address string
	// down counts the bytes sent to the machine, and dials the connections that it made.
	down, dials atomic.Int64

	mu      sync.Mutex
	blocked bool
	conns   []net.Conn
}

func (r *rig) proxy() *proxy { return r.proxyOn("127.0.0.1") }

func (r *rig) proxyOn(loopback string) *proxy {
	l := must(net.Listen("tcp", loopback+":0"))(r.t)
	p := &proxy{address: l.Addr().String()}
	r.t.Cleanup(func() {
		l.Close()
		p.cut()
	})
	go func() {
		for {
			machine, err := l.Accept()
			if err != nil {
				return
			}
			go p.relay(machine, r.address())
		}
	}()
	return p
}

func (p *proxy) relay(machine net.Conn, to string) {
	defer machine.Close()
	host, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	defer host.Close()
	p.mu.Lock()
	blocked := p.blocked
	p.conns = append(p.conns, machine, host)
	p.mu.Unlock()
	if blocked {
		return
	}
	p.dials.Add(1)
	go func() {
		_, _ = io.Copy(host, machine)
		host.Close()
	}()
	_, _ = io.Copy(machine, io.TeeReader(host, p))
}

func (p *proxy) Write(b []byte) (int, error) {
	p.down.Add(int64(len(b)))
	return len(b), nil
}

// cut ends all connections, and lets no new one through until repair.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blocked = true
	for _, c := range p.conns {
		c.Close()
	}
}

func (p *proxy) repair() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.blocked = false
}
