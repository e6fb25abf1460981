// Package rescuers is the host's end of the control channel of a rescue system, which takes no jobs.
// It passes each message on to the captures or to the resets.
package rescuers

import (
	"io"
	"time"

	"playpen/internal/host/capture"
	"playpen/internal/host/control"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/wire"
)

const (
	pingInterval = 15 * time.Second
	// pause follows each message about a restore, so that a flood of them cannot keep the host busy.
	pause = 50 * time.Millisecond
)

// Resets is the part of the host that waits for restores.
type Resets interface {
	Arrive(reset.Rescuer, job.Hardware) (wire.Orders, error)
	Restoring(reset.Rescuer, meter.Progress)
	Restored(reset.Rescuer, wire.Restored) error
}

// A Server speaks with rescue systems. It is safe for concurrent use.
type Server struct {
	Captures    *capture.Captures
	Resets      Resets
	BucketRoute wire.Bucket
	Logf        func(format string, args ...any)
}

// A session is the control channel of one rescue system.
type session struct {
	*Server
	from    reset.Rescuer
	greeted bool
	sender  *capture.Sender
}

// Serve speaks with a rescue system of machine until stream ends. The image is the one that it was invited to restore,
// and is empty for a stick. Closing stream must not wait, and must end its reads and writes.
func (srv *Server) Serve(machine, image string, stream io.ReadWriteCloser) {
	s := &session{Server: srv, from: reset.Rescuer{Machine: machine, Image: image}, sender: srv.Captures.From(machine)}
	defer s.sender.Leave()
	conn := wire.NewConn(stream)
	defer conn.Close()
	silence := time.AfterFunc(3*pingInterval, func() { conn.Close() })
	defer silence.Stop()
	for m, err := conn.Receive(); err == nil; m, err = conn.Receive() {
		silence.Reset(3 * pingInterval)
		reply, err := s.handle(m)
		if control.IsHostFailure(err) {
			srv.Logf("the rescue system of %s: %v", machine, err)
			err = control.Retry("the host could not do that; its log says why")
		}
		if m.Seq != 0 && conn.Send(m.Reply(reply, err)) != nil {
			break
		}
		// The reply goes first, since the end of a restore soon ends this connection too.
		if m.Op == wire.OpArrive || m.Op == wire.OpRestoring || m.Op == wire.OpRestored {
			time.Sleep(pause)
		}
	}
}

func (s *session) handle(m wire.Message) (any, error) {
	isCapture := m.Op == wire.OpCapture || m.Op == wire.OpChunk || m.Op == wire.OpCaptured
	switch {
	case m.Op == wire.OpHello:
		return s.greet(m)
	case !s.greeted:
		return nil, wire.Final("expected a hello")
	case m.Op == wire.OpPing:
		return nil, nil
	case isCapture && s.from.IsStick():
		return s.sender.Handle(m)
	}
	switch m.Op {
	case wire.OpArrive:
		return s.arrive(m)
	case wire.OpRestoring:
		progress, err := control.Decode[meter.Progress](m)
		if err == nil {
			s.Resets.Restoring(s.from, progress)
		}
		return nil, err
	case wire.OpRestored:
		report, err := control.Decode[wire.Restored](m)
		if err != nil {
			return nil, err
		}
		return nil, s.Resets.Restored(s.from, report)
	}
	return nil, wire.Final("a rescue system cannot send the message %.20q", m.Op)
}

func (s *session) greet(m wire.Message) (any, error) {
	hello, err := control.Decode[wire.Hello](m)
	if err != nil {
		return nil, err
	}
	if hello.Version != wire.Version || hello.Slots != 0 {
		return nil, wire.Final("this key is a rescue stick's, which takes no jobs and must speak protocol %d; "+
			"make the stick again", wire.Version)
	}
	s.greeted = true
	return wire.Welcome{Version: wire.Version, PingMS: pingInterval.Milliseconds(), Bucket: s.BucketRoute}, nil
}

func (s *session) arrive(m wire.Message) (wire.Orders, error) {
	found, err := control.Decode[job.Hardware](m)
	if err != nil {
		return wire.Orders{}, err
	}
	orders, err := s.Resets.Arrive(s.from, found.Sanitized())
	if s.from.IsStick() && s.Captures.IsAwaited(s.from.Machine) { // A restore would erase what the operator wants.
		orders = wire.Orders{Note: "the host is waiting for this disk; type capture"}
	}
	return orders, err
}
