package gateway

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// The SSH library keeps all that a peer sends within its window until it is read:
// 2 MiB on each channel, and fifty times that if it comes a byte at a time. So every
// channel is read at once into an inbox, and a peer that gets ahead waits in TCP.
const (
	maxBacklog = 256 << 10
	// maxHold is how long a connection may be held back at a stretch.
	maxHold = time.Minute
)

// A valve is a connection that is not read while its peer is ahead of the host.
type valve struct {
	net.Conn

	mu      sync.Mutex
	changed sync.Cond
	closed  bool
	// full counts the inboxes that are.
	full int
	// While a write waits for the peer, so may the reader of a channel. Meanwhile is what has been read since it began.
	writing   bool
	meanwhile int
}

func newValve(conn net.Conn) *valve {
	v := &valve{Conn: conn}
	v.changed.L = &v.mu
	return v
}

func (v *valve) change(do func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	do()
	v.changed.Broadcast()
}

func (v *valve) shut() bool {
	return !v.closed && (v.full > 0 || v.writing && v.meanwhile > maxBacklog)
}

func (v *valve) Read(p []byte) (int, error) {
	v.mu.Lock()
	if v.shut() {
		timer := time.AfterFunc(maxHold, func() { v.Close() })
		for v.shut() {
			v.changed.Wait()
		}
		timer.Stop()
	}
	v.mu.Unlock()
	n, err := v.Conn.Read(p)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.meanwhile += n
	return n, err
}

func (v *valve) Write(p []byte) (int, error) {
	v.change(func() { v.writing, v.meanwhile = true, 0 })
	defer v.change(func() { v.writing = false })
	return v.Conn.Write(p)
}

func (v *valve) Close() error {
	v.change(func() { v.closed = true })
	return v.Conn.Close()
}

// An inbox is what has arrived on one channel. Its valve's mutex guards it.
type inbox struct {
	valve   *valve
	changed sync.Cond
	buf     bytes.Buffer
	full    bool
	ended   bool
}

// receive starts to empty channel. Close the inbox when done with it.
func (v *valve) receive(channel ssh.Channel) *inbox {
	in := &inbox{valve: v}
	in.changed.L = &v.mu
	go func() {
		_, _ = io.Copy(in, channel)
		in.update(func() { in.ended = true })
	}()
	go func() {
		if n, _ := channel.Stderr().Read(make([]byte, 1)); n > 0 { // No client has a use for that.
			v.Close()
		}
	}()
	return in
}

func (in *inbox) update(do func()) {
	in.valve.mu.Lock()
	defer in.valve.mu.Unlock()
	do()
	in.changed.Broadcast()
	if full := in.buf.Len() > maxBacklog; full && !in.full {
		in.full, in.valve.full = true, in.valve.full+1
	} else if !full && in.full {
		in.full, in.valve.full = false, in.valve.full-1
		in.valve.changed.Broadcast()
	}
}

func (in *inbox) Write(p []byte) (int, error) {
	in.update(func() {
		if !in.ended {
			in.buf.Write(p)
		}
	})
	return len(p), nil
}

func (in *inbox) Read(p []byte) (n int, err error) {
	in.update(func() {
		for in.buf.Len() == 0 && !in.ended {
			in.changed.Wait()
		}
		n, err = in.buf.Read(p)
	})
	return n, err
}

// Close drops what has arrived and what still does.
func (in *inbox) Close() {
	in.update(func() { in.ended, in.buf = true, bytes.Buffer{} })
}
