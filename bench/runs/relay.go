//go:build linux

package main

import (
	"bytes"
	"fmt"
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

// countTrips prints how many round trips to the machine some work waits for.
func (l *relay) countTrips(work string, rounds int, r racer) {
	const trip = 20 * time.Millisecond
	with := func(delay time.Duration) racer {
		delayed := r
		delayed.before = func() {
			l.delay.Store(int64(delay / 2))
			if r.before != nil {
				r.before()
			}
		}
		return delayed
	}
	times := race(rounds, quickRest, with(trip), with(0))
	fmt.Printf("| %s, with 20 ms of round-trip delay | %s | The same with none | %s | %.1f trips more |\n",
		work, show(times[0]), show(times[1]), float64(times[0]-times[1])/float64(trip))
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
