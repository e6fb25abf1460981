package gateway

import (
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
)

const (
	// maxRequestSize holds two of the longest paths. Only a write would need more.
	maxRequestSize = 8 << 10
	// maxUnanswered is how many requests of one session are worked on at a time. The
	// library sets aside half a MiB for each, and would take any number.
	maxUnanswered = 4
)

// A requestLimiter passes SFTP packets, and reads a request only when there is room to answer it.
type requestLimiter struct {
	in         io.Reader
	out        io.Writer
	unanswered chan struct{}
	// cut is set once a write has failed, so that no work is done on the requests that are still buffered.
	cut atomic.Bool

	length [4]byte
	// prefix is the part of the current request's length that has not been passed on yet.
	prefix []byte
	// toRead and toWrite count the bytes that are left of the current request and of the current answer.
	toRead, toWrite int
}

func newRequestLimiter(in io.Reader, out io.Writer) *requestLimiter {
	return &requestLimiter{in: in, out: out, unanswered: make(chan struct{}, maxUnanswered)}
}

func (p *requestLimiter) Read(b []byte) (int, error) {
	if len(p.prefix) == 0 && p.toRead == 0 {
		if p.cut.Load() {
			return 0, io.EOF
		}
		if _, err := io.ReadFull(p.in, p.length[:]); err != nil {
			return 0, err
		}
		size := binary.BigEndian.Uint32(p.length[:])
		if size > maxRequestSize {
			return 0, errors.New("a request is too long")
		}
		p.unanswered <- struct{}{}
		p.prefix, p.toRead = p.length[:], int(size)
	}
	if n := copy(b, p.prefix); n > 0 {
		p.prefix = p.prefix[n:]
		return n, nil
	}
	n, err := p.in.Read(b[:min(len(b), p.toRead)])
	p.toRead -= n
	return n, err
}

// Write relies on the library, which begins each answer with a write of its own.
func (p *requestLimiter) Write(b []byte) (int, error) {
	if p.toWrite == 0 {
		p.toWrite = len(p.length) + int(binary.BigEndian.Uint32(b))
		<-p.unanswered
	}
	n, err := p.out.Write(b)
	p.toWrite -= n
	if err != nil {
		p.toWrite = 0
		p.cut.Store(true)
	}
	return n, err
}

// Close leaves closing to the session, which has an exit status to send first.
func (*requestLimiter) Close() error { return nil }
