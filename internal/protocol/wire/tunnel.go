package wire

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// tunnelWindow is the window of each stream in a tunnel. With it, 256 connections that nobody reads hold 64 MiB.
const tunnelWindow = 4

// Besides OpStream, playpen sends these through a tunnel.
const (
	opOpen   Op = "open"   // No body. Begins a stream.
	opResize Op = "resize" // Terminal.
)

// A Terminal is the size of a shell's window.
type Terminal struct {
	Columns uint16 `json:"columns"`
	Rows    uint16 `json:"rows"`
}

// A Tunnel is an SSH connection from playpen to the runner, inside a run's stream. The key in the signed job
// authenticates it. It carries streams of its own: one for a shell, or one for each connection to a port.
//
// Its messages are SSH's global requests, which the library reads no faster than we take them. It has no SSH channels,
// because for each of those a hostile peer can make the library hold 100 MiB, and need never let it be closed.
type Tunnel struct {
	conn ssh.Conn
	// opened and sizes are nil at playpen's end, where the runner may begin nothing.
	opened chan *Stream
	sizes  chan Terminal
	ended  chan struct{}

	mu      sync.Mutex
	streams map[string]*Stream
	count   uint64
}

// A tunnelMessage is the payload of a request, whose type is the message's Op.
type tunnelMessage struct {
	Stream string
	Body   []byte
	Data   []byte `ssh:"rest"`
}

// NewTunnelKey returns a key for one side of one tunnel.
func NewTunnelKey() (ssh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	return ssh.NewSignerFromKey(key)
}

// DialTunnel makes playpen's end of a tunnel. To give up, close stream.
func DialTunnel(stream io.ReadWriteCloser, key ssh.Signer) (*Tunnel, error) {
	conn, channels, requests, err := ssh.NewClientConn(streamConn{stream}, "", &ssh.ClientConfig{
		Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
		// The machine is not trusted, whoever it is. A login is good only for the connection that it was made on.
		HostKeyCallback:   ssh.InsecureIgnoreHostKey(),
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
	if err != nil {
		return nil, err
	}
	t := &Tunnel{conn: conn}
	t.start(channels, requests)
	return t, nil
}

// AcceptTunnel makes the runner's end, for the holder of the key in a line of authorized_keys. To give up, close
// stream. The host carries that stream, but lacks the key, so it cannot type into a shell.
func AcceptTunnel(stream io.ReadWriteCloser, authorizedKey string) (*Tunnel, error) {
	signed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(authorizedKey))
	if err != nil {
		return nil, err
	}
	config := &ssh.ServerConfig{MaxAuthTries: 2}
	config.PublicKeyCallback = func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), signed.Marshal()) {
			return nil, errors.New("that key was not signed")
		}
		return nil, nil
	}
	own, err := NewTunnelKey() // Nothing depends on this key, but SSH needs one.
	if err != nil {
		return nil, err
	}
	config.AddHostKey(own)
	conn, channels, requests, err := ssh.NewServerConn(streamConn{stream}, config)
	if err != nil {
		return nil, err
	}
	t := &Tunnel{conn: conn, opened: make(chan *Stream), sizes: make(chan Terminal, 1)}
	t.start(channels, requests)
	return t, nil
}

func (t *Tunnel) start(channels <-chan ssh.NewChannel, requests <-chan *ssh.Request) {
	t.ended, t.streams = make(chan struct{}), map[string]*Stream{}
	go func() {
		for range channels {
			t.Close()
		}
	}()
	go func() {
		defer t.Close()
		for request := range requests {
			if !t.receive(request) {
				t.Close()
			}
		}
	}()
}

// receive acts on a request, and reports whether an honest peer could have sent it.
func (t *Tunnel) receive(request *ssh.Request) bool {
	var payload tunnelMessage
	if request.WantReply || ssh.Unmarshal(request.Payload, &payload) != nil {
		return false
	}
	m := Message{Op: Op(request.Type), Run: payload.Stream, Body: payload.Body, Data: payload.Data}
	isRunner := t.opened != nil
	switch {
	case len(m.Data) > 0 && len(m.Body) > 0: // The data is kept, and would keep the body in memory with it.
		return false
	case m.Op == OpStream:
		t.pass(m)
	case m.Op == opOpen && isRunner:
		select {
		case t.opened <- t.add(m.Run):
		case <-t.ended:
		}
	case m.Op == opResize && isRunner:
		var size Terminal
		if m.Decode(&size) != nil {
			return false
		}
		select {
		case <-t.sizes: // Only the newest counts.
		default:
		}
		t.sizes <- size
	default:
		return false
	}
	return true
}

// pass gives m to its stream, unless that has ended.
func (t *Tunnel) pass(m Message) {
	t.mu.Lock()
	stream := t.streams[m.Run]
	t.mu.Unlock()
	if stream != nil {
		stream.Receive(m)
	}
}

// add makes a stream, and keeps it until either it or the tunnel has ended.
func (t *Tunnel) add(id string) *Stream {
	stream := newStream(id, tunnelWindow, tunnelWindow, t.send)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.streams[id] = stream
	go func() {
		select {
		case <-stream.ended:
		case <-t.ended:
			stream.end("")
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.streams, id)
	}()
	return stream
}

func (t *Tunnel) send(m Message) {
	payload := ssh.Marshal(tunnelMessage{Stream: m.Run, Body: m.Body, Data: m.Data})
	if _, _, err := t.conn.SendRequest(string(m.Op), false, payload); err != nil {
		t.Close()
	}
}

// Open begins a stream, and waits for no answer. A runner that cannot serve it closes it with the reason.
func (t *Tunnel) Open() *Stream {
	t.mu.Lock()
	t.count++
	id := strconv.FormatUint(t.count, 10)
	t.mu.Unlock()
	stream := t.add(id)
	t.send(New(opOpen, id, nil))
	return stream
}

// Accept returns the next stream that playpen has opened, or nil once the tunnel has ended.
// The tunnel stands still while a stream waits to be accepted.
func (t *Tunnel) Accept() *Stream {
	select {
	case stream := <-t.opened:
		return stream
	case <-t.ended:
		return nil
	}
}

// Resize tells the runner the size of the window. A shell gets a terminal only if this was called before Open.
func (t *Tunnel) Resize(size Terminal) { t.send(New(opResize, "", size)) }

// Sizes has the newest size that playpen has told, until it is taken.
func (t *Tunnel) Sizes() <-chan Terminal { return t.sizes }

// Ended returns a channel that is closed once the tunnel has ended, for whatever reason.
func (t *Tunnel) Ended() <-chan struct{} { return t.ended }

// Close ends the tunnel and its streams. It does not wait for the other side.
func (t *Tunnel) Close() {
	t.mu.Lock()
	if !isClosed(t.ended) {
		close(t.ended)
	}
	t.mu.Unlock()
	t.conn.Close()
}

// A streamConn lets the SSH library use a stream. It has no addresses, and deadlines are kept by closing it.
type streamConn struct{ io.ReadWriteCloser }

func (streamConn) LocalAddr() net.Addr              { return &net.UnixAddr{} }
func (streamConn) RemoteAddr() net.Addr             { return &net.UnixAddr{} }
func (streamConn) SetDeadline(time.Time) error      { return nil }
func (streamConn) SetReadDeadline(time.Time) error  { return nil }
func (streamConn) SetWriteDeadline(time.Time) error { return nil }
