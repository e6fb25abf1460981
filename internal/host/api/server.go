package api

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// Runs is the part of the host that the operator drives.
type Runs interface {
	Submit(bundle []byte, wait time.Duration, inputSize int64, picked bool) error
	Cancel(id string) error
	Follow(ctx context.Context, id string, from job.Offsets, wait bool, emit func(job.Update) error) (job.Run, error)
	Connected() map[string]job.MachineState
}

// Places is the part of the host that binds jobs to machines, and resets those.
type Places interface {
	Place(ctx context.Context, need job.Need, note func(string) error) (job.Place, error)
	RemoveWorkspace(name string) error
	Reset(ctx context.Context, machine string, order job.ResetOrder, emit func(job.ResetStage) error) error
}

// A Server answers the methods of Socket.
type Server struct {
	Runs     Runs
	Places   Places
	Prune    func() error
	Captures Captures
	About    func() About
	// StepAside is set only on a server that was started on demand.
	StepAside func()
}

// Listen takes over the socket. The caller must hold the lock of its folder.
func (s Socket) Listen() (net.Listener, error) {
	if err := os.Remove(string(s)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := withAddress(string(s), func(address string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: address})
	})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false) // By then the path may be the next server's.
	if err := os.Chmod(string(s), 0o600); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Serve answers on l until ctx ends.
func (s Server) Serve(ctx context.Context, l net.Listener) {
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

func (s Server) handle(ctx context.Context, socket net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer socket.Close()
	keepOpen := context.AfterFunc(ctx, func() { socket.Close() })
	conn := wire.NewConn(socket)
	_ = socket.SetReadDeadline(time.Now().Add(callTimeout))
	m, err := conn.Receive()
	if err != nil {
		return
	}
	if m.Op == opSubmit && !keepOpen() { // A client that is cut off must find the run in the ledger, or never.
		return
	}
	_ = socket.SetReadDeadline(time.Time{})
	go func() {
		_, _ = conn.Receive() // Ends when the client goes away.
		cancel()
	}()
	_ = conn.Send(m.Reply(s.answer(ctx, conn, m)))
}

func (s Server) answer(ctx context.Context, conn *wire.Conn, m wire.Message) (any, error) {
	var r request
	if err := m.Decode(&r); err != nil {
		return nil, err
	}
	switch {
	case r.Version != version:
	case m.Op == opSubmit:
		return nil, s.Runs.Submit(m.Data, r.Wait, r.InputSize, r.Picked)
	case m.Op == opCancel:
		return nil, s.Runs.Cancel(m.Run)
	case m.Op == opFollow:
		return s.Runs.Follow(ctx, m.Run, r.From, r.Follow, func(u job.Update) error {
			update := wire.New(opUpdate, "", u)
			update.Data = u.Data
			return conn.Send(update)
		})
	case m.Op == opPlace:
		return s.Places.Place(ctx, r.Need, func(note string) error {
			return conn.Send(wire.New(opUpdate, "", job.Update{Note: note}))
		})
	case m.Op == opRemoveWorkspace:
		return nil, s.Places.RemoveWorkspace(r.Name)
	case m.Op == opCapture:
		return nil, s.capture(ctx, conn, m.Run)
	case m.Op == opStatus:
		return Status{OnDemand: s.StepAside != nil, Machines: s.Runs.Connected()}, nil
	case m.Op == opAbout:
		return s.About(), nil
	case m.Op == opPrune:
		if err := s.Prune(); err != nil {
			return nil, wire.Final("%v", err)
		}
		return nil, nil
	case m.Op == opReset:
		return nil, s.Places.Reset(ctx, r.Name, r.Order, func(stage job.ResetStage) error {
			return conn.Send(wire.New(opUpdate, "", job.Update{Note: string(stage)}))
		})
	case m.Op == opStepAside && s.StepAside != nil:
		s.StepAside()
		return nil, nil
	}
	return nil, wire.Final("the running playpen-serve is of another version; restart it")
}
