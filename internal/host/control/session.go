// Package control is the host's end of a machine's control channel: the greeting, the pings, and the limits that keep
// one machine from crowding out the others. It leaves the meaning of the other messages to a Handler.
package control

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// A Server speaks the control protocol. It is safe for concurrent use.
type Server struct {
	BucketRoute wire.Bucket
	LostAfter   time.Duration
	Logf        func(format string, args ...any)

	limiters sync.Map // A *limiter for each machine.
}

// A Handler acts on one session.
type Handler interface {
	// Join and Leave are called once each, before and after all calls of Handle.
	Join(wire.Hello)
	Leave()
	// Handle gets a message other than a ping. A machine's messages come one at a time, over all of its sessions.
	Handle(wire.Message)
	// CompleteOffer adds the content to an offer as it is about to be sent, so that a full outbox holds little.
	CompleteOffer(wire.Message) (wire.Message, error)
}

// A Session is one control channel. Its methods are safe for concurrent use, and only SendChunk waits.
type Session struct {
	Machine string
	Opened  time.Time

	server *Server
	conn   *wire.Conn
	outbox outbox
	// buffers has those that no chunk of a stream is using, and done is closed when the session has ended.
	buffers chan []byte
	done    chan struct{}
	heard   atomic.Pointer[time.Time]
}

func (srv *Server) pingInterval() time.Duration { return min(15*time.Second, srv.LostAfter/3) }

// Serve speaks with machine until stream ends. Closing stream must not wait, and must end its reads and writes.
func (srv *Server) Serve(machine string, stream io.ReadWriteCloser, newHandler func(*Session) Handler) {
	s := &Session{Machine: machine, Opened: time.Now(), server: srv, conn: wire.NewConn(stream)}
	var writer sync.WaitGroup
	defer writer.Wait()
	defer s.Close()
	silence := time.AfterFunc(3*srv.pingInterval(), s.Close)
	defer silence.Stop()

	hello, ok := s.greet()
	if !ok {
		return
	}
	s.outbox.open(64 + 8*hello.Slots)
	s.buffers, s.done = make(chan []byte, wire.StreamWindow), make(chan struct{})
	for range wire.StreamWindow {
		s.buffers <- nil // Each takes memory only once it is used.
	}
	handler := newHandler(s)
	defer close(s.done)
	writer.Go(func() { s.write(handler) })
	handler.Join(hello)
	defer handler.Leave()
	turn := &srv.limiter(machine).turn
	for m, err := s.receive(); err == nil; m, err = s.receive() {
		silence.Reset(3 * srv.pingInterval())
		if m.Op == wire.OpPing {
			s.Reply(m, nil, nil)
			continue
		}
		turn.Lock()
		handler.Handle(m)
		turn.Unlock()
	}
}

func (s *Session) receive() (wire.Message, error) {
	m, err := s.conn.Receive()
	if err == nil {
		s.heard.Store(new(time.Now()))
	} else if errors.Is(err, wire.ErrTooLong) {
		s.server.LogFor(s.Machine, "%s is cut off: %v", s.Machine, err)
	}
	return m, err
}

func (s *Session) greet() (_ wire.Hello, ok bool) {
	m, err := s.receive()
	if err != nil {
		return wire.Hello{}, false
	}
	hello, err := Decode[wire.Hello](m)
	switch {
	case err != nil:
	case m.Op != wire.OpHello || hello.Slots < 0 || hello.Slots > wire.MaxSlots:
		err = wire.Final("expected a hello with at most %d slots", wire.MaxSlots)
	case hello.Version != wire.Version:
		err = wire.Final("the runner speaks protocol %d and the host %d; upgrade the older of the two",
			hello.Version, wire.Version)
	}
	ping := s.server.pingInterval().Milliseconds()
	welcome := wire.Welcome{Version: wire.Version, PingMS: ping, Bucket: s.server.BucketRoute, Now: time.Now()}
	sendErr := s.conn.Send(m.Reply(welcome, err))
	if err != nil {
		s.server.LogFor(s.Machine, "%s: %v", s.Machine, err)
		_, _ = s.conn.Receive() // Let the answer arrive before the connection is cut.
	}
	return hello, err == nil && sendErr == nil
}

func (s *Session) write(handler Handler) {
	defer s.Close()
	for m, open := s.outbox.take(s.done); open; m, open = s.outbox.take(s.done) {
		var err error
		if m.Op == wire.OpOffer {
			m, err = handler.CompleteOffer(m)
		}
		if err != nil {
			s.server.LogFor(s.Machine, "run %s: %v", m.Run, err)
		}
		if err != nil || s.conn.Send(m) != nil {
			return
		}
		if (m.Op == wire.OpStream || m.Op == wire.OpRelay) && len(m.Data) > 0 {
			s.buffers <- m.Data[:0]
		}
	}
}

// Send queues m. A machine that does not read, and so lets its outbox fill, is cut off.
func (s *Session) Send(m wire.Message) {
	if !s.outbox.add(m) {
		s.Close()
	}
}

// SendChunk queues a copy of a stream's data. It waits while the outbox holds a window's worth, so that all
// streams together neither take much memory nor keep the answer to a ping waiting for long.
func (s *Session) SendChunk(m wire.Message) {
	select {
	case buffer := <-s.buffers:
		m.Data = append(buffer, m.Data...)
		s.Send(m)
	case <-s.done:
	}
}

// Expect makes room in the outbox for the messages of that many runs, which in live workspaces take no slots,
// and for those of the streams that some of them have.
func (s *Session) Expect(runs, streams int) { s.outbox.growTo(64 + 8*runs + wire.StreamWindow*streams) }

// ExpectRelayed makes room in the outbox for the messages of the connections that the host makes for the machine.
func (s *Session) ExpectRelayed() { s.outbox.allowExtra(8 * wire.MaxRelayed) }

// Reply answers m, if it is a call. The host's own failures go to its log, and not to the machine.
func (s *Session) Reply(m wire.Message, body any, err error) {
	if IsHostFailure(err) {
		s.server.LogFor(s.Machine, "%s: %.20s: %v", s.Machine, m.Op, err)
		err = errors.New("the host could not do that; its log says why")
	} else if err != nil && len(err.Error()) > maxText {
		err = &wire.Error{Text: text.Clip(err.Error(), maxText), Retry: !wire.IsFinal(err)}
	}
	if m.Seq != 0 {
		s.Send(m.Reply(body, err))
	}
}

// LastHeard returns when the machine last sent a message.
func (s *Session) LastHeard() time.Time { return *s.heard.Load() }

// Close cuts the connection.
func (s *Session) Close() { s.conn.Close() }

// Retry returns an answer that invites the machine to try again.
func Retry(reason string) error { return &wire.Error{Text: reason, Retry: true} }

// IsHostFailure reports whether err is a failure of the host's own, as opposed to an answer for the machine.
func IsHostFailure(err error) bool { return err != nil && !errors.As(err, new(*wire.Error)) }
