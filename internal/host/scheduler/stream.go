package scheduler

import (
	"context"
	"io"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
)

// maxStreamBacklog is how much one machine's streams together may have waiting for commands that do not read them.
const maxStreamBacklog = 16 << 20

// openStream makes the host's end of the stream of a run that c has just started. The host only carries its bytes.
func (c *connection) openStream(r *run) {
	r.stream = wire.NewStream(r.ID, c.sendOnStream)
	c.streams.Store(r.ID, r.stream)
	c.streamCount++
	c.Expect(len(c.runs), c.streamCount)
}

// sendOnStream is called off the loop, unless m has no data.
func (c *connection) sendOnStream(m wire.Message) {
	if len(m.Data) > 0 {
		c.SendChunk(m)
	} else {
		c.Send(m)
	}
}

// closeStream ends the run's stream, if it has one. A stream lasts no longer than the connection that it began on.
func (r *run) closeStream() {
	if stream, had := r.holder.streams.LoadAndDelete(r.ID); had {
		stream.(*wire.Stream).Close()
		r.holder.streamCount--
	}
}

// receiveStream is called off the loop, and drops what comes for a stream that has ended.
func (c *connection) receiveStream(m wire.Message) {
	found, open := c.streams.Load(m.Run)
	if !open {
		return
	}
	stream := found.(*wire.Stream)
	// A stream whose reader keeps up does not suffer for the others.
	if len(m.Data) > 0 && stream.Held() >= wire.MaxChunk && c.streamBacklog() >= maxStreamBacklog {
		stream.Close()
	}
	stream.Receive(m)
}

func (c *connection) streamBacklog() (bytes int64) {
	for _, stream := range c.streams.Range {
		bytes += stream.(*wire.Stream).Held()
	}
	return bytes
}

// Stream waits until a shell or a forwarded port has started, and returns its stream. That can be had only once.
func (s *Scheduler) Stream(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	var stream *wire.Stream
	err := s.loop.Await(ctx, func() bool {
		r := s.runs[id]
		if r != nil {
			stream, r.stream = r.stream, nil
		}
		return r == nil || r.State != job.Queued
	})
	if err != nil {
		return nil, err
	}
	if stream == nil {
		return nil, refusal.NoStream.With(refusal.Fields{"run": id})
	}
	return stream, nil
}
