package host

import (
	"context"
	"crypto/md5"
	"io"
	"strings"
	"time"

	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

const (
	stickPing = 15 * time.Second
	// leastCharge is about what the smallest object takes on disk, so the budget also caps their number.
	leastCharge = 4096
)

// A stick is the control channel of one rescue stick.
type stick struct {
	*Captures
	machine string
	greeted bool
	sending *capture
}

// Serve speaks with machine's rescue stick until stream ends. Closing stream must
// not wait, and must end its reads and writes.
func (cs *Captures) Serve(machine string, stream io.ReadWriteCloser) {
	conn, s := wire.NewConn(stream), &stick{Captures: cs, machine: machine}
	defer conn.Close()
	silence := time.AfterFunc(3*stickPing, func() { conn.Close() })
	defer silence.Stop()
	defer func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		if s.sending != nil {
			s.sending.end(wire.Final("the connection to %s was cut during the capture; run this again, and then capture on the stick", machine))
		}
	}()
	for {
		m, err := conn.Receive()
		if err != nil {
			return
		}
		silence.Reset(3 * stickPing)
		reply, err := s.handle(m)
		if m.Seq != 0 && conn.Send(m.Reply(reply, err)) != nil {
			return
		}
	}
}

func (s *stick) handle(m wire.Message) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.Op == wire.OpHello:
		return decoded(m, s.greet)
	case !s.greeted:
		return nil, wire.Final("expected a hello")
	case m.Op == wire.OpPing:
		return nil, nil
	case m.Op == wire.OpCapture:
		return decoded(m, s.begin)
	case m.Op != wire.OpChunk && m.Op != wire.OpCaptured:
		return nil, wire.Final("a rescue stick cannot send the message %.20q", m.Op)
	case s.sending == nil || s.sending.over:
		return nil, wire.Final("the host is not taking a capture any more; see what `playpen-reimage capture` said there")
	case m.Op == wire.OpChunk:
		return decoded(m, s.grant)
	}
	return decoded(m, s.finish)
}

func (s *stick) greet(hello wire.Hello) (any, error) {
	if hello.Version != wire.Version || hello.Slots != 0 {
		return nil, wire.Final("this key is a rescue stick's, which takes no jobs and must speak protocol %d; make the stick again", wire.Version)
	}
	s.greeted = true
	return wire.Welcome{Version: wire.Version, PingMS: stickPing.Milliseconds(), Bucket: s.BucketRoute}, nil
}

func (s *stick) begin(offer wire.Capture) (any, error) {
	c := s.awaited[strings.ToLower(s.machine)]
	switch {
	case offer.Version != wire.CaptureVersion:
		return nil, wire.Final("the stick captures in version %d and the host in %d; make the stick again", offer.Version, wire.CaptureVersion)
	case c == nil:
		return nil, wire.Final("the host is not waiting for this disk; first run `playpen-reimage capture IMAGE --from %s` there", s.machine)
	case c.Started:
		return nil, wire.Final("a capture of %s has begun already; wait for it, or stop it on the host", s.machine)
	}
	s.Logf("%s is sending its disk", s.machine)
	c.Started, s.sending = true, c
	c.changed.fire()
	return nil, nil
}

func (s *stick) grant(piece wire.Piece) (any, error) {
	c, charge := s.sending, max(piece.Size, leastCharge)
	switch {
	case piece.Size <= 0 || len(piece.MD5) != md5.Size:
		c.end(wire.Final("%s declared a chunk without a size or a digest; make the stick again", s.machine))
	case charge > s.Budget-c.charged:
		c.end(wire.Final("the disk of %s needs more than the limit of %s; raise machine_budget in the host's config.toml", s.machine, text.Size(s.Budget)))
	}
	if c.over {
		return nil, c.err
	}
	url, header, err := s.Bucket.Grant(context.Background(), c.ID, piece.Ref, piece.MD5)
	if err != nil {
		c.end(wire.Final("the bucket gave no grant: %v", err))
		return nil, wire.Final("the host could not do that; `playpen-reimage capture` says why")
	}
	c.charged, c.Granted = c.charged+charge, c.Granted+piece.Size
	c.changed.fire()
	return wire.Grant{URL: url, Header: header}, nil
}

func (s *stick) finish(report wire.Captured) (any, error) {
	if report.Error != "" || report.Index.Size <= 0 {
		s.sending.end(wire.Final("%s gave up the capture: %s", s.machine, text.Clip(report.Error, 400)))
	} else {
		s.sending.Index = report.Index
		s.sending.end(nil)
	}
	return nil, nil
}
