// Package api is the end of the Unix socket that playpen-serve holds. It passes each request to a part of the host.
package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
)

const requestTimeout = time.Minute

// Runs is the part of the host that the operator drives.
type Runs interface {
	Submit(bundle []byte, s job.Submission) error
	Supply(id string, secrets map[string]string)
	Cancel(id string) error
	Follow(ctx context.Context, id string, from job.Offsets, wait bool, emit func(job.Update) error) (job.Run, error)
	Stream(ctx context.Context, id string) (io.ReadWriteCloser, error)
	LiveLocally() []string
	Connected() map[string]job.MachineState
	Doing() map[string]string
	Sightings() map[string]wire.Sighting
}

// Places is the part of the host that binds jobs to machines, and resets those.
type Places interface {
	Place(ctx context.Context, need job.Need, note func(string) error) (job.Placement, error)
	RemoveWorkspace(name string) error
	StopWorkspace(ctx context.Context, name string) error
	Reset(ctx context.Context, machine string, order job.ResetOrder, emit func(job.ResetProgress) error) error
	Resets() map[string]job.ResetProgress
}

// Captures is the part of the host that takes disks from rescue sticks.
type Captures interface {
	Await(ctx context.Context, machine string, emit func(wire.CaptureState) error) error
}

// A Server answers the requests of package hostapi.
type Server struct {
	Runs     Runs
	Places   Places
	Captures Captures
	Ledger   *ledger.Ledger
	// Reload makes the host act on the keys and plans that the ledger now holds.
	Reload func() error
	About  func() hostapi.About
	// StepAside is set only on a server that was started on demand.
	StepAside func()

	// applying keeps a change from being stored before the host has acted on the one before it.
	applying sync.Mutex
}

// Serve answers on l until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener) {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // Out of descriptors, for now.
			continue
		}
		wg.Go(func() { s.handle(ctx, socket) })
	}
}

func (s *Server) handle(ctx context.Context, socket net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer socket.Close()
	keepOpen := context.AfterFunc(ctx, func() { socket.Close() })
	conn := wire.NewConn(socket)
	_ = socket.SetReadDeadline(time.Now().Add(requestTimeout))
	m, err := conn.Receive()
	if err != nil {
		return
	}
	// A submission is answered even while the server stops. If it were cut off, its run could
	// be recorded after the client had looked for it in the ledger and given up.
	if m.Op == hostapi.OpSubmit && !keepOpen() {
		return
	}
	_ = socket.SetReadDeadline(time.Time{})
	if m.Op == hostapi.OpStream {
		s.relay(ctx, conn, m)
		return
	}
	go func() {
		_, _ = conn.Receive() // Ends when the client goes away.
		cancel()
	}()
	_ = conn.Send(m.Reply(s.answer(ctx, conn, m)))
}

// relay carries a run's stream to and from the command that sent the run, until either ends it.
func (s *Server) relay(ctx context.Context, conn *wire.Conn, m wire.Message) {
	stream, err := s.Runs.Stream(ctx, m.Run)
	sendErr := conn.Send(m.Reply(nil, err))
	if err != nil {
		return
	}
	defer stream.Close()
	if sendErr != nil {
		return
	}
	go func() {
		defer stream.Close()
		_, _ = io.Copy(stream, conn.Raw())
	}()
	_, _ = io.Copy(conn.Raw(), stream)
}

func (s *Server) answer(ctx context.Context, conn *wire.Conn, m wire.Message) (any, error) {
	var r hostapi.Request
	if err := m.Decode(&r); err != nil {
		return nil, err
	}
	if r.Version != hostapi.Version {
		return nil, refusal.OtherVersion.With(nil)
	}
	emit := func(u job.Update) error {
		update := wire.New(hostapi.OpUpdate, "", u)
		update.Data = u.Data
		return conn.Send(update)
	}
	note := func(note string) error { return emit(job.Update{Note: note}) }
	emitJSON := func(note string, v any) error {
		data, err := json.Marshal(v)
		if err != nil {
			return err
		}
		return emit(job.Update{Note: note, Data: data})
	}
	switch m.Op {
	case hostapi.OpSubmit:
		return nil, s.Runs.Submit(m.Data, r.Submission)
	case hostapi.OpCancel:
		return nil, s.Runs.Cancel(m.Run)
	case hostapi.OpFollow:
		if len(r.Secrets) > 0 {
			s.Runs.Supply(m.Run, r.Secrets)
		}
		return s.Runs.Follow(ctx, m.Run, r.From, r.Follow, emit)
	case hostapi.OpPlace:
		return s.Places.Place(ctx, r.Need, note)
	case hostapi.OpRemoveWorkspace:
		return nil, s.Places.RemoveWorkspace(r.Name)
	case hostapi.OpStopWorkspace:
		return nil, s.Places.StopWorkspace(ctx, r.Name)
	case hostapi.OpReset:
		return nil, s.Places.Reset(ctx, r.Name, r.Order, func(p job.ResetProgress) error {
			return emitJSON(string(p.Stage), p)
		})
	case hostapi.OpCapture:
		return nil, s.Captures.Await(ctx, m.Run, func(state wire.CaptureState) error { return emitJSON("", state) })
	case hostapi.OpApply:
		return nil, s.apply(m.Data)
	case hostapi.OpStatus:
		return hostapi.Status{
			OnDemand: s.StepAside != nil, Machines: s.Runs.Connected(), LiveLocally: s.Runs.LiveLocally(),
			Resets: s.Places.Resets(), Doing: s.Runs.Doing(), Sightings: s.Runs.Sightings(),
		}, nil
	case hostapi.OpAbout:
		return s.About(), nil
	case hostapi.OpStepAside:
		if s.StepAside != nil {
			s.StepAside()
			return nil, nil
		}
	}
	return nil, refusal.OtherVersion.With(nil)
}

// apply stores a ledger.Change, and returns once the host has acted on it.
func (s *Server) apply(encoded []byte) error {
	var change ledger.Change
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields() // A part of a newer command's change must not be dropped in silence.
	if decoder.Decode(&change) != nil {
		return refusal.OtherVersion.With(nil)
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	if err := s.Ledger.Apply(change); err != nil {
		return refusal.NotStored.With(refusal.Fields{"problem": err.Error()})
	}
	if !change.NeedsReload() {
		return nil
	}
	if err := s.Reload(); err != nil {
		return refusal.NotInForce.With(refusal.Fields{"problem": err.Error()})
	}
	return nil
}
