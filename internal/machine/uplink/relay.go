package uplink

import (
	"context"
	"errors"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// reconnectTimeout is how long a job's connection waits for the host to be back.
const reconnectTimeout = 30 * time.Second

// Relay has the host connect to a server for a run, or for the workspace that is named in to.
// Unless there is an error or a denial, the caller must close the stream.
func (s *Session) Relay(ctx context.Context, run string, to wire.Connect) (*wire.Stream, wire.Connected, error) {
	waiting, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	for {
		c, err := s.Await(waiting)
		if err != nil {
			return nil, wire.Connected{}, err
		}
		stream, answer, err := c.relay(ctx, run, to)
		if !errors.Is(err, ErrCut) {
			return stream, answer, err
		}
		// None of the job's bytes has gone yet, so it does no harm to ask again on the next connection.
		select {
		case <-c.Done():
		case <-waiting.Done():
			return nil, answer, err
		}
	}
}

func (c *Control) relay(ctx context.Context, run string, to wire.Connect) (*wire.Stream, wire.Connected, error) {
	var answer wire.Connected
	to.Stream = job.NewID()
	stream, forget := c.relayed.Open(to.Stream, false, func(m wire.Message) { _ = c.Send(m) })
	if stream == nil {
		return nil, answer, ErrCut
	}
	go func() {
		<-stream.Ended()
		forget()
	}()
	if err := c.Call(ctx, wire.New(wire.OpConnect, run, to), &answer); err != nil || answer.Denied != "" {
		stream.Close()
		return nil, answer, err
	}
	return stream, answer, nil
}
