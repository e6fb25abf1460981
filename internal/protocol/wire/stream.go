package wire

import (
	"bytes"
	"io"
	"slices"
	"sync"
)

const (
	// StreamWindow is how many chunks of a stream may be sent before the other side has read them.
	StreamWindow = 32
	// maxChunk holds the largest packet of the SSH connection that a stream carries.
	maxChunk = 36 << 10
)

// StreamSignal is the body of a stream's message that carries no data.
type StreamSignal struct {
	// Read is how many more chunks the sender has read, and so has room for.
	Read int `json:"read,omitempty"`
	// End says that the sender has closed the stream.
	End bool `json:"end,omitempty"`
}

// A Stream carries the bytes of one run's shell or forwarded port in messages of the control channel. Each side sends
// only what the other has room for. So a stream that nobody reads takes little memory, and holds up nothing else.
type Stream struct {
	run  string
	send func(Message)

	// room has a value for each chunk that may be sent.
	room    chan struct{}
	arrived chan []byte
	ended   chan struct{}
	end     func()

	// These belong to the reader.
	unread []byte
	read   int
}

// NewStream returns one end of a run's stream. Messages from the other end must be given to Receive.
func NewStream(run string, send func(Message)) *Stream {
	s := &Stream{
		run: run, send: send, room: make(chan struct{}, StreamWindow),
		arrived: make(chan []byte, StreamWindow), ended: make(chan struct{}),
	}
	s.end = sync.OnceFunc(func() {
		close(s.ended)
		send(New(OpStream, run, StreamSignal{End: true}))
	})
	s.addRoom(StreamWindow)
	return s
}

func (s *Stream) addRoom(chunks int) {
	for range chunks {
		select {
		case s.room <- struct{}{}:
		default:
			return
		}
	}
}

// Receive takes a message from the other end, and never waits for the reader.
// It ends the stream if that end has sent more than it had room for.
func (s *Stream) Receive(m Message) {
	if len(m.Data) == 0 {
		var signal StreamSignal
		if m.Decode(&signal) != nil || signal.End {
			s.end()
		}
		s.addRoom(signal.Read)
		return
	}
	if len(m.Data) > maxChunk {
		s.end()
		return
	}
	select {
	case s.arrived <- bytes.Clone(m.Data): // The data shares its memory with a header, which may be large.
	default:
		s.end()
	}
}

// Read returns io.EOF once the stream has ended and all that arrived has been read.
func (s *Stream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		select {
		case s.unread = <-s.arrived:
		case <-s.ended:
			if len(s.arrived) == 0 {
				return 0, io.EOF
			}
			s.unread = <-s.arrived
		}
		s.read++
		if s.read == StreamWindow/4 {
			s.send(New(OpStream, s.run, StreamSignal{Read: s.read}))
			s.read = 0
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Write waits until the other end has room, or the stream has ended.
func (s *Stream) Write(p []byte) (written int, _ error) {
	for chunk := range slices.Chunk(p, maxChunk) {
		select {
		case <-s.ended:
			return written, io.ErrClosedPipe
		case <-s.room:
		}
		s.send(Message{Op: OpStream, Run: s.run, Data: bytes.Clone(chunk)})
		written += len(chunk)
	}
	return written, nil
}

// Close ends the stream in both directions.
func (s *Stream) Close() error {
	s.end()
	return nil
}
