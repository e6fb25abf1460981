package gateway

import (
	"bytes"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// The SSH library buffers all that a peer sends within its window until that is read: 2 MiB on each channel, and
// fifty times as much if it comes a byte at a time. So every channel is drained at once into a channelBuffer, and
// the connection is not read while one of those is full. A peer that gets ahead of the host then waits in TCP.
const (
	maxBacklog = 256 << 10
	// maxPause is how long reading may pause at a stretch before the connection is cut.
	maxPause = time.Minute
)

// A throttledConn is a connection that is not read while its peer is ahead of the host.
type throttledConn struct {
	net.Conn

	mu          sync.Mutex
	changed     sync.Cond
	closed      bool
	fullBuffers int
	// While a write waits for the peer, the library may be unable to drain a channel.
	// So what is read from the connection during one write is limited too.
	writing         bool
	readDuringWrite int
}

func newThrottledConn(conn net.Conn) *throttledConn {
	c := &throttledConn{Conn: conn}
	c.changed.L = &c.mu
	return c
}

func (c *throttledConn) change(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
	c.changed.Broadcast()
}

func (c *throttledConn) paused() bool {
	return !c.closed && (c.fullBuffers > 0 || c.writing && c.readDuringWrite > maxBacklog)
}

func (c *throttledConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	if c.paused() {
		timer := time.AfterFunc(maxPause, func() { c.Close() })
		for c.paused() {
			c.changed.Wait()
		}
		timer.Stop()
	}
	c.mu.Unlock()
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readDuringWrite += n
	return n, err
}

func (c *throttledConn) Write(p []byte) (int, error) {
	c.change(func() { c.writing, c.readDuringWrite = true, 0 })
	defer c.change(func() { c.writing = false })
	return c.Conn.Write(p)
}

func (c *throttledConn) Close() error {
	c.change(func() { c.closed = true })
	return c.Conn.Close()
}

// A channelBuffer is what has arrived on one channel. Its connection's mutex guards it.
type channelBuffer struct {
	conn    *throttledConn
	changed sync.Cond
	buf     bytes.Buffer
	full    bool
	ended   bool
}

// receive starts to drain channel. Close the buffer when done with it.
func (c *throttledConn) receive(channel ssh.Channel) *channelBuffer {
	b := &channelBuffer{conn: c}
	b.changed.L = &c.mu
	go func() {
		_, _ = io.Copy(b, channel)
		b.update(func() { b.ended = true })
	}()
	go func() {
		if n, _ := channel.Stderr().Read(make([]byte, 1)); n > 0 { // No honest client writes to this stream.
			c.Close()
		}
	}()
	return b
}

func (b *channelBuffer) update(do func()) {
	b.conn.mu.Lock()
	defer b.conn.mu.Unlock()
	do()
	b.changed.Broadcast()
	wasFull := b.full
	b.full = b.buf.Len() > maxBacklog
	if b.full && !wasFull {
		b.conn.fullBuffers++
	} else if wasFull && !b.full {
		b.conn.fullBuffers--
		b.conn.changed.Broadcast()
	}
}

func (b *channelBuffer) Write(p []byte) (int, error) {
	b.update(func() {
		if !b.ended {
			b.buf.Write(p)
		}
	})
	return len(p), nil
}

func (b *channelBuffer) Read(p []byte) (n int, err error) {
	b.update(func() {
		for b.buf.Len() == 0 && !b.ended {
			b.changed.Wait()
		}
		n, err = b.buf.Read(p)
	})
	return n, err
}

// Close discards what has arrived, and all that arrives later.
func (b *channelBuffer) Close() {
	b.update(func() { b.ended, b.buf = true, bytes.Buffer{} })
}
