package api

import (
	"context"
	"encoding/json"
	"errors"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

const opCapture wire.Op = "capture"

// Captures is the part of the host that takes disks from rescue sticks.
type Captures interface {
	Await(ctx context.Context, machine string, emit func(wire.CaptureState) error) error
}

// Capture lets machine's rescue stick send one disk, and tells watch how that stands.
// Once it is sent, use is called; the objects are in the bucket only until that returns.
func (s Socket) Capture(ctx context.Context, machine string, watch func(wire.CaptureState), use func(wire.CaptureState) error) error {
	used := errors.New("used")
	err := s.exchange(ctx, message(opCapture, machine, request{}), nil, func(u job.Update) error {
		var state wire.CaptureState
		if err := json.Unmarshal(u.Data, &state); err != nil {
			return err
		}
		if watch(state); state.Index.Size == 0 {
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

func (s Server) capture(ctx context.Context, conn *wire.Conn, machine string) error {
	return s.Captures.Await(ctx, machine, func(state wire.CaptureState) (err error) {
		update := wire.New(opUpdate, "", job.Update{})
		if update.Data, err = json.Marshal(state); err != nil {
			return err
		}
		return conn.Send(update)
	})
}
