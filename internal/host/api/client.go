package api

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"syscall"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

const callTimeout = time.Minute

// ErrDown says that playpen-serve is not running, or stopped before it answered.
var ErrDown = errors.New("playpen-serve is not running; start it with `playpen-serve`")

// A Socket is the path at which playpen-serve listens.
type Socket string

// Submit queues a signed job. Repeating it is harmless.
func (s Socket) Submit(ctx context.Context, bundle []byte, wait time.Duration, inputSize int64, picked bool) error {
	m := message(opSubmit, "", request{Wait: wait, InputSize: inputSize, Picked: picked})
	m.Data = bundle
	return s.call(ctx, m, nil)
}

// Cancel ends a queued run, or has a running one killed.
func (s Socket) Cancel(ctx context.Context, id string) error {
	return s.call(ctx, message(opCancel, id, request{}), nil)
}

// Place has a machine chosen for a job, and its workspace opened.
func (s Socket) Place(ctx context.Context, need job.Need) (place job.Place, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, need.Wait+callTimeout, errStuck)
	defer cancel()
	err = s.exchange(ctx, message(opPlace, "", request{Need: need}), &place, func(u job.Update) error {
		if need.Note != nil {
			need.Note(u.Note)
		}
		return nil
	})
	place.Picked = need.On == ""
	return place, err
}

// RemoveWorkspace destroys a workspace and frees its name.
func (s Socket) RemoveWorkspace(ctx context.Context, name string) error {
	return s.call(ctx, message(opRemoveWorkspace, "", request{Name: name}), nil)
}

// Reset resets a machine, tells stage how that goes, and returns when its runner is back.
func (s Socket) Reset(ctx context.Context, machine string, order job.ResetOrder, stage func(job.ResetStage)) error {
	return s.exchange(ctx, message(opReset, "", request{Name: machine, Order: order}), nil, func(u job.Update) error {
		stage(job.ResetStage(u.Note))
		return nil
	})
}

// Status asks who is connected.
func (s Socket) Status(ctx context.Context) (status Status, err error) {
	err = s.call(ctx, message(opStatus, "", request{}), &status)
	return status, err
}

// Prune has the server catch up with the ledger: revoked keys, and new plans for resets.
func (s Socket) Prune(ctx context.Context) error {
	return s.call(ctx, message(opPrune, "", request{}), nil)
}

// StepAside has a server that was started on demand stop as soon as it is idle.
func (s Socket) StepAside(ctx context.Context) error {
	return s.call(ctx, message(opStepAside, "", request{}), nil)
}

// Follow passes a run's logs to emit from the offsets on. It returns the run once it
// has ended, or, without wait, at once. The rest of an ended run's logs is in the bucket.
func (s Socket) Follow(ctx context.Context, id string, from job.Offsets, wait bool, emit func(job.Update) error) (run job.Run, err error) {
	err = s.exchange(ctx, message(opFollow, id, request{From: from, Follow: wait}), &run, emit)
	return run, err
}

func message(op wire.Op, id string, r request) wire.Message {
	r.Version = version
	return wire.New(op, id, r)
}

var errStuck = errors.New("playpen-serve does not answer; restart it")

func (s Socket) call(ctx context.Context, m wire.Message, reply any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errStuck)
	defer cancel()
	return s.exchange(ctx, m, reply, nil)
}

func (s Socket) exchange(ctx context.Context, m wire.Message, reply any, emit func(job.Update) error) error {
	socket, err := withAddress(string(s), func(address string) (net.Conn, error) { return net.Dial("unix", address) })
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return ErrDown
	} else if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	conn := wire.NewConn(socket)
	for err = conn.Send(m); err == nil; {
		if m, err = conn.Receive(); err != nil {
			break
		}
		if m.Error != nil && m.Error.Retry { // It is stopping.
			return ErrDown
		}
		if m.Op != opUpdate || emit == nil {
			return m.Decode(reply)
		}
		update := job.Update{Data: m.Data}
		if err := m.Decode(&update); err != nil {
			return err
		}
		if err := emit(update); err != nil {
			return err
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case wire.IsFinal(err):
		return err
	}
	return ErrDown
}
