package uplink

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/wire"
)

// callTimeout leaves the host time to hash the largest outputs on a slow disk.
const callTimeout = 10 * time.Minute

// ErrCut says that the connection ended. A call may or may not have taken effect.
var ErrCut = errors.New("the connection to the host was cut")

// A Control is a Link with its control channel open. It is safe for concurrent use.
type Control struct {
	*Link
	conn    *wire.Conn
	uploads *http.Client
	relayed wire.Relayed

	mu    sync.Mutex
	seq   uint64
	calls map[uint64]chan wire.Message
}

// Control opens the control channel. Messages that answer no call go to handle,
// one at a time; it must not wait for the host. On failure the Link is closed.
func (l *Link) Control(hello wire.Hello, handle func(*Control, wire.Message)) (_ *Control, err error) {
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	defer time.AfterFunc(handshakeTimeout, l.Close).Stop()
	channel, requests, err := l.client.OpenChannel("session", nil)
	if err != nil {
		return nil, err
	}
	go ssh.DiscardRequests(requests)
	if ok, err := channel.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{wire.Subsystem})); !ok {
		return nil, errors.Join(errors.New("the host gave no control channel"), err)
	}
	c := &Control{Link: l, conn: wire.NewConn(channel), calls: map[uint64]chan wire.Message{}, seq: 1}

	hello.Version = wire.Version
	m := wire.New(wire.OpHello, "", hello)
	m.Seq = c.seq
	var welcome wire.Welcome
	if err = c.conn.Send(m); err == nil {
		if m, err = c.conn.Receive(); err == nil {
			err = m.Decode(&welcome)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the host did not accept this runner: %w", err)
	}
	c.uploads = newUploader(l.client.RemoteAddr(), welcome)
	go c.receive(handle)
	go l.every(max(time.Duration(welcome.PingMS)*time.Millisecond, 100*time.Millisecond), func() {
		_ = c.Send(wire.New(wire.OpPing, "", nil))
	})
	return c, nil
}

func (c *Control) receive(handle func(*Control, wire.Message)) {
	defer c.uploads.CloseIdleConnections()
	defer c.relayed.Close()
	defer c.Close()
	for {
		m, err := c.conn.Receive()
		if err != nil {
			return
		}
		if m.Op == wire.OpRelay {
			c.relayed.Receive(m)
		} else if m.Op != wire.OpReply {
			handle(c, m)
		} else if answer := c.forget(m.Seq); answer != nil {
			answer <- m
		}
	}
}

func (c *Control) forget(seq uint64) chan wire.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.calls[seq]
	delete(c.calls, seq)
	return answer
}

// Send sends a message that needs no answer.
func (c *Control) Send(m wire.Message) error {
	err := c.conn.Send(m)
	if err != nil && !wire.IsFinal(err) {
		c.Close()
		return ErrCut
	}
	return err
}

// Call sends m and reads the host's answer into reply, which may be nil.
func (c *Control) Call(ctx context.Context, m wire.Message, reply any) error {
	answer := make(chan wire.Message, 1)
	c.mu.Lock()
	c.seq++
	m.Seq, c.calls[c.seq] = c.seq, answer
	c.mu.Unlock()
	defer c.forget(m.Seq)
	defer time.AfterFunc(callTimeout, c.Close).Stop()
	if err := c.Send(m); err != nil {
		return err
	}
	select {
	case m := <-answer:
		return m.Decode(reply)
	case <-c.done:
		return ErrCut
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
