// Package socket is the operator's end of the Unix socket of playpen-serve.
package socket

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"syscall"
	"time"

	"playpen/internal/cli/unixsocket"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

const callTimeout = time.Minute

// ErrDown says that playpen-serve is not running, or stopped before it answered.
var ErrDown = errors.New("playpen-serve is not running; start it with `playpen-serve`")

var errStuck = errors.New("playpen-serve does not answer; restart it")

// A Client is the path at which playpen-serve listens.
type Client string

// Submit queues a signed job. Repeating it is harmless.
func (c Client) Submit(ctx context.Context, bundle []byte, s job.Submission) error {
	m := message(hostapi.OpSubmit, "", hostapi.Request{Submission: s})
	m.Data = bundle
	return c.call(ctx, m, nil)
}

// Cancel ends a queued run, or has a running one killed.
func (c Client) Cancel(ctx context.Context, id string) error {
	return c.call(ctx, message(hostapi.OpCancel, id, hostapi.Request{}), nil)
}

// Follow passes a run's logs to emit from the offsets on. It returns the run once it
// has ended, or, without wait, at once. The rest of an ended run's logs is in the bucket.
// It also supplies the values of the run's secrets, which a server that has restarted lacks.
func (c Client) Follow(
	ctx context.Context, id string, from job.Offsets, wait bool, secrets map[string]string, emit func(job.Update) error,
) (run job.Run, err error) {
	m := message(hostapi.OpFollow, id,
		hostapi.Request{From: from, Follow: wait, Submission: job.Submission{Secrets: secrets}})
	err = c.exchange(ctx, m, &run, emit)
	return run, err
}

// Place has a machine chosen for a job, and its workspace opened.
func (c Client) Place(ctx context.Context, need job.Need) (place job.Placement, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, need.Wait+callTimeout, errStuck)
	defer cancel()
	err = c.exchange(ctx, message(hostapi.OpPlace, "", hostapi.Request{Need: need}), &place, func(u job.Update) error {
		if need.Note != nil {
			need.Note(u.Note)
		}
		return nil
	})
	return place, err
}

// Apply has the server store a change and act on it. Commands use client.Client.Apply, which needs no server.
func (c Client) Apply(ctx context.Context, change ledger.Change) (err error) {
	m := message(hostapi.OpApply, "", hostapi.Request{})
	if m.Data, err = json.Marshal(change); err != nil {
		return err
	}
	return c.call(ctx, m, nil)
}

// RemoveWorkspace destroys a workspace and frees its name.
func (c Client) RemoveWorkspace(ctx context.Context, name string) error {
	return c.call(ctx, message(hostapi.OpRemoveWorkspace, "", hostapi.Request{Name: name}), nil)
}

// StopWorkspace ends the processes of a live workspace.
func (c Client) StopWorkspace(ctx context.Context, name string) error {
	return c.call(ctx, message(hostapi.OpStopWorkspace, "", hostapi.Request{Name: name}), nil)
}

// Stream waits until a shell or a forwarded port has started, and returns its bytes.
func (c Client) Stream(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	conn, err := c.dial()
	if err != nil {
		return nil, err
	}
	if err := exchangeOn(ctx, conn, message(hostapi.OpStream, id, hostapi.Request{}), nil, nil); err != nil {
		conn.Close()
		return nil, err
	}
	return conn.Raw(), nil
}

// Reset resets a machine, reports its progress, and returns when its runner is back.
func (c Client) Reset(ctx context.Context, machine string, order job.ResetOrder, report func(job.ResetProgress)) error {
	m := message(hostapi.OpReset, "", hostapi.Request{Name: machine, Order: order})
	return c.exchange(ctx, m, nil, func(u job.Update) error {
		progress := job.ResetProgress{Stage: job.ResetStage(u.Note)}
		_ = json.Unmarshal(u.Data, &progress) // The stage is enough.
		report(progress)
		return nil
	})
}

// Capture lets machine's rescue stick send one disk, and tells watch how far that is.
// Once the disk is sent, use is called. The objects are in the bucket only until use returns.
func (c Client) Capture(
	ctx context.Context, machine string, watch func(wire.CaptureState), use func(wire.CaptureState) error,
) error {
	used := errors.New("used") // It ends the exchange, and is not a failure.
	err := c.exchange(ctx, message(hostapi.OpCapture, machine, hostapi.Request{}), nil, func(u job.Update) error {
		var state wire.CaptureState
		if err := json.Unmarshal(u.Data, &state); err != nil {
			return err
		}
		watch(state)
		if state.Index.Size == 0 {
			return nil
		}
		if err := use(state); err != nil {
			return err
		}
		return used
	})
	if errors.Is(err, used) {
		return nil
	}
	return err
}

// Status asks which machines are connected.
func (c Client) Status(ctx context.Context) (status hostapi.Status, err error) {
	err = c.call(ctx, message(hostapi.OpStatus, "", hostapi.Request{}), &status)
	return status, err
}

// About asks the server about itself and its runners.
func (c Client) About(ctx context.Context) (about hostapi.About, err error) {
	err = c.call(ctx, message(hostapi.OpAbout, "", hostapi.Request{}), &about)
	return about, err
}

// StepAside has a server that was started on demand stop as soon as it is idle.
func (c Client) StepAside(ctx context.Context) error {
	return c.call(ctx, message(hostapi.OpStepAside, "", hostapi.Request{}), nil)
}

func message(op wire.Op, id string, r hostapi.Request) wire.Message {
	r.Version = hostapi.Version
	return wire.New(op, id, r)
}

func (c Client) call(ctx context.Context, m wire.Message, reply any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, callTimeout, errStuck)
	defer cancel()
	return c.exchange(ctx, m, reply, nil)
}

func (c Client) exchange(ctx context.Context, m wire.Message, reply any, emit func(job.Update) error) error {
	conn, err := c.dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	return exchangeOn(ctx, conn, m, reply, emit)
}

func (c Client) dial() (*wire.Conn, error) {
	socket, err := unixsocket.Dial(string(c))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrDown
	} else if err != nil {
		return nil, err
	}
	return wire.NewConn(socket), nil
}

func exchangeOn(ctx context.Context, conn *wire.Conn, m wire.Message, reply any,
	emit func(job.Update) error) (err error) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for err = conn.Send(m); err == nil; {
		if m, err = conn.Receive(); err != nil {
			break
		}
		if m.Error != nil && m.Error.Retry { // The server is stopping.
			return ErrDown
		}
		if m.Op != hostapi.OpUpdate || emit == nil {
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
