package wire

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// StreamWindow is how many chunks of a run's stream may be sent before the other side has read them.
	StreamWindow = 16
	// MaxChunk is the most data that one message of a stream holds.
	MaxChunk = 64 << 10
)

// StreamSignal is the body of a stream's message that carries no data.
type StreamSignal struct {
	// Read is how many more chunks the sender has read, and so has room for.
	Read int `json:"read,omitempty"`
	// Done says that the sender has written all that it has. It still reads.
	Done bool `json:"done,omitempty"`
	// End says that the sender has closed the stream, and Reason may say why.
	End    bool   `json:"end,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// A ClosedError says that a stream was closed before its writer was done.
type ClosedError struct {
	// Reason is in the words of the side that closed it, and may be empty.
	Reason string
}

func (e *ClosedError) Error() string { return cmp.Or(e.Reason, "the stream was closed") }

// A Stream carries bytes both ways in messages. Each side sends only what the other has room for. So a stream that
// nobody reads takes little memory, and holds up nothing else. It may have one reader and one writer at a time.
type Stream struct {
	id   string
	send func(Message)

	// room has a value for each chunk that may be sent.
	room    chan struct{}
	arrived chan []byte
	held    atomic.Int64
	// done is closed once the other side has written all that it has.
	done     chan struct{}
	markDone func()
	// ended is closed once closed has been set.
	ended  chan struct{}
	closed atomic.Pointer[ClosedError]

	// These belong to the reader.
	unread []byte
	read   int
}

// NewStream returns one end of a run's stream. Messages from the other end must be given to Receive.
// The data that send is given is good only until it returns.
func NewStream(run string, send func(Message)) *Stream {
	return newStream(run, StreamWindow, StreamWindow, send)
}

// newStream takes the windows of the two directions.
func newStream(id string, sending, receiving int, send func(Message)) *Stream {
	s := &Stream{
		id: id, send: send, room: make(chan struct{}, sending), arrived: make(chan []byte, receiving),
		done: make(chan struct{}), ended: make(chan struct{}),
	}
	s.markDone = sync.OnceFunc(func() { close(s.done) })
	s.addRoom(sending)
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

func (s *Stream) signal(signal StreamSignal) { s.send(New(OpStream, s.id, signal)) }

// Receive takes a message from the other end, keeps its data, and never waits for the reader.
// It closes the stream if that end has sent nonsense, or more than it had room for.
func (s *Stream) Receive(m Message) {
	switch {
	case isClosed(s.ended):
	case len(m.Data) == 0:
		s.receiveSignal(m)
	case len(m.Data) > MaxChunk || len(s.arrived) == cap(s.arrived) || isClosed(s.done):
		s.Close()
	default:
		s.held.Add(int64(len(m.Data)))
		s.arrived <- m.Data
	}
}

func (s *Stream) receiveSignal(m Message) {
	const maxSignal = 4 << 10
	var signal StreamSignal
	if len(m.Body) > maxSignal || m.Decode(&signal) != nil {
		s.Close()
		return
	}
	s.addRoom(signal.Read)
	if signal.Done {
		s.markDone()
	}
	if signal.End {
		s.end(signal.Reason)
	}
}

// Held returns how many bytes have arrived and wait for the reader.
func (s *Stream) Held() int64 { return s.held.Load() }

// Read returns all that has arrived, even after a Close. Then it returns io.EOF if the other side was done,
// and otherwise a *ClosedError.
func (s *Stream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		if err := s.nextChunk(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// WriteTo lets io.Copy pass whole chunks on, with no buffer in between.
func (s *Stream) WriteTo(w io.Writer) (written int64, err error) {
	for err == nil {
		if len(s.unread) == 0 {
			err = s.nextChunk()
			continue
		}
		var n int
		n, err = w.Write(s.unread)
		s.unread, written = s.unread[n:], written+int64(n)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return written, err
}

func (s *Stream) nextChunk() error {
	select {
	case s.unread = <-s.arrived:
	case <-s.done:
	case <-s.ended:
	}
	switch {
	case len(s.unread) > 0:
	case len(s.arrived) > 0:
		s.unread = <-s.arrived
	case isClosed(s.done):
		return io.EOF
	default:
		return s.closed.Load()
	}
	s.held.Add(-int64(len(s.unread)))
	s.read++
	if s.read == cap(s.arrived)/2 && !isClosed(s.ended) {
		s.signal(StreamSignal{Read: s.read})
		s.read = 0
	}
	return nil
}

// Write waits until the other end has room. If the stream is closed first, it returns a *ClosedError.
func (s *Stream) Write(p []byte) (written int, _ error) {
	for chunk := range slices.Chunk(p, MaxChunk) {
		select {
		case <-s.ended:
		case <-s.room:
		}
		if closed := s.closed.Load(); closed != nil {
			return written, closed
		}
		s.send(Message{Op: OpStream, Run: s.id, Data: chunk})
		written += len(chunk)
	}
	return written, nil
}

// ReadFrom lets io.Copy fill whole chunks.
func (s *Stream) ReadFrom(r io.Reader) (int64, error) {
	// With room left for its header, a message fits in two of SSH's packets, and needs no third.
	const headerRoom = 128
	// The wrappers keep io.CopyBuffer from calling this again.
	return io.CopyBuffer(struct{ io.Writer }{s}, struct{ io.Reader }{r}, make([]byte, MaxChunk-headerRoom))
}

// CloseWrite tells the other side that all has been written.
func (s *Stream) CloseWrite() { s.signal(StreamSignal{Done: true}) }

// Close ends the stream in both directions.
func (s *Stream) Close() error {
	s.CloseBecause("")
	return nil
}

// CloseBecause is Close with a reason for the other side.
func (s *Stream) CloseBecause(reason string) {
	if s.end(reason) {
		s.signal(StreamSignal{End: true, Reason: reason})
	}
}

// Ended returns a channel that is closed once either side has closed the stream.
func (s *Stream) Ended() <-chan struct{} { return s.ended }

// end closes this side only, and reports whether that was still open.
func (s *Stream) end(reason string) bool {
	wasOpen := s.closed.CompareAndSwap(nil, &ClosedError{reason})
	if wasOpen {
		close(s.ended)
	}
	return wasOpen
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
