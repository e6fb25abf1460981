//go:build linux

package main

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"
)

// A relay stands between the runner and both ports of the host, at another loopback address.
type relay struct {
	// delay is added in each direction, and sent counts the bytes from the host.
	delay, sent atomic.Int64
}

// throughRelay starts the runner again, behind a relay. Call done to undo that.
func (r *rig) throughRelay() (_ *relay, done func()) {
	l := new(relay)
	var listeners []net.Listener
	for _, port := range []int{r.port, r.port + 1} {
		listener := must(net.Listen("tcp", loopback(2, port)))
		listeners = append(listeners, listener)
		go l.serve(listener, loopback(1, port))
	}
	r.startRunner("--host", loopback(2, r.port))
	return l, func() {
		r.startRunner()
		for _, listener := range listeners {
			listener.Close()
		}
	}
}

func (l *relay) serve(listener net.Listener, to string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			time.Sleep(2 * time.Duration(l.delay.Load())) // TCP's own handshake.
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				return
			}
			go l.pass(far, near, new(atomic.Int64))
			l.pass(near, far, &l.sent)
		}()
	}
}

func (l *relay) pass(to, from net.Conn, count *atomic.Int64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	line := make(chan packet, 1024)
	defer close(line)
	go func() {
		defer to.Close()
		for p := range line {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // The other direction notices a cut.
		}
	}()
	for buf := make([]byte, 256<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		count.Add(int64(n))
		line <- packet{bytes.Clone(buf[:n]), time.Now().Add(time.Duration(l.delay.Load()))}
	}
}
