// Package wire is what a host and a runner say to each other: the invitation, and
// the messages of the control channel. docs/reference/formats.md describes both.
package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"playpen/internal/protocol/refusal"
)

// MaxMessageSize caps the JSON of a message, and also the data attached to it.
const MaxMessageSize = 1 << 20

// maxKeptFrame is the most memory that a Conn keeps between two messages. It is ample for a stream's chunk.
const maxKeptFrame = 2 * MaxChunk

// ErrTooLong says that the peer announced a message over MaxMessageSize.
var ErrTooLong = errors.New("a message is over the limit of 1 MiB")

// A Message is one frame. One with a Seq is a call, answered by a Reply with that Seq.
type Message struct {
	Op    Op              `json:"op"`
	Seq   uint64          `json:"seq,omitempty"`
	Run   string          `json:"run,omitempty"`
	Body  json.RawMessage `json:"body,omitempty"`
	Error *Error          `json:"error,omitempty"`
	Data  []byte          `json:"-"`
}

// An Error is the answer to a call that failed.
type Error struct {
	Text string `json:"text"`
	// Retry says that the same thing may work later. Otherwise the answer is final.
	Retry bool `json:"retry,omitempty"`
	// Refusal is what Text puts into words, if the answer has a code.
	Refusal *refusal.Error `json:"refusal,omitempty"`
}

func (e *Error) Error() string { return e.Text }

// Final returns an Error that tells the caller to give up.
func Final(format string, args ...any) error { return &Error{Text: fmt.Sprintf(format, args...)} }

// IsFinal reports whether err is the peer's final answer.
func IsFinal(err error) bool {
	var e *Error
	return errors.As(err, &e) && !e.Retry || errors.As(err, new(*refusal.Error))
}

// New returns a message with body, which may be nil, as its JSON body.
func New(op Op, run string, body any) Message {
	m := Message{Op: op, Run: run}
	if body != nil {
		var err error
		if m.Body, err = json.Marshal(body); err != nil {
			m.Error = &Error{Text: err.Error()}
		}
	}
	return m
}

// Reply returns the answer to m. An error that is not Final invites a retry.
func (m Message) Reply(body any, err error) Message {
	reply := New(OpReply, "", body)
	if err != nil {
		reply = Message{Op: OpReply, Error: &Error{Text: err.Error(), Retry: !IsFinal(err)}}
		errors.As(err, &reply.Error.Refusal)
	}
	reply.Seq = m.Seq
	return reply
}

// Decode returns the message's error, or else reads its body into v, which may be nil.
func (m Message) Decode(v any) error {
	switch {
	case m.Error != nil && m.Error.Refusal != nil:
		return m.Error.Refusal
	case m.Error != nil:
		return m.Error
	case v == nil:
		return nil
	}
	if err := json.Unmarshal(m.Body, v); err != nil {
		return Final("malformed %.20s message: %.200v", m.Op, err)
	}
	return nil
}

// A Conn frames messages on a stream. Send is safe for concurrent use.
type Conn struct {
	io.Closer
	r *bufio.Reader

	mu sync.Mutex
	w  io.Writer
	// frame is memory that Send uses again.
	frame []byte
}

// NewConn returns a Conn on stream. Deadlines are the caller's to keep, by closing it.
func NewConn(stream io.ReadWriteCloser) *Conn {
	return &Conn{Closer: stream, r: bufio.NewReader(stream), w: stream}
}

// Send writes the lengths of m's JSON and data as 32-bit big-endian numbers, then both.
func (c *Conn) Send(m Message) error {
	header, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(header) > MaxMessageSize || len(m.Data) > MaxMessageSize {
		return Final("a %s message is over the limit of 1 MiB", m.Op)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	frame := slices.Grow(c.frame[:0], 8+len(header)+len(m.Data))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(header)))
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(m.Data)))
	if cap(frame) <= maxKeptFrame {
		c.frame = frame
	}
	_, err = c.w.Write(append(append(frame, header...), m.Data...))
	return err
}

// Raw returns the stream below c, with the bytes that were read ahead. No message may follow.
func (c *Conn) Raw() io.ReadWriteCloser {
	return struct {
		io.Reader
		io.Writer
		io.Closer
	}{c.r, c.w, c.Closer}
}

// Receive reads the next message.
func (c *Conn) Receive() (Message, error) {
	var lengths [8]byte
	if _, err := io.ReadFull(c.r, lengths[:]); err != nil {
		return Message{}, err
	}
	header, data := binary.BigEndian.Uint32(lengths[:]), binary.BigEndian.Uint32(lengths[4:])
	if header > MaxMessageSize || data > MaxMessageSize {
		return Message{}, ErrTooLong
	}
	// The data has memory of its own, so that whoever keeps it does not keep a large header too.
	encoded, m := make([]byte, header), Message{Data: make([]byte, data)}
	for _, part := range [][]byte{encoded, m.Data} {
		if _, err := io.ReadFull(c.r, part); err != nil {
			return Message{}, err
		}
	}
	if err := json.Unmarshal(encoded, &m); err != nil {
		return Message{}, fmt.Errorf("malformed message: %.200w", err)
	}
	return m, nil
}
