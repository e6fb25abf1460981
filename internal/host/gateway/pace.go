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

// A pacer passes SFTP packets, and reads a request only when there is room to answer it.
type pacer struct {
	in         io.Reader
	out        io.Writer
	unanswered chan struct{}
	// cut spares the work on requests that had arrived when the connection ended.
	cut atomic.Bool

	length [4]byte
	// prefix and toRead are what is left of the present request, and toWrite of the present answer.
	prefix          []byte
	toRead, toWrite int
}

func newPacer(in io.Reader, out io.Writer) *pacer {
	return &pacer{in: in, out: out, unanswered: make(chan struct{}, maxUnanswered)}
}

func (p *pacer) Read(b []byte) (int, error) {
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
func (p *pacer) Write(b []byte) (int, error) {
	if p.toWrite == 0 {
		p.toWrite = len(p.length) + int(binary.BigEndian.Uint32(b))
		<-p.unanswered
	}
	n, err := p.out.Write(b)
	if p.toWrite -= n; err != nil {
		p.toWrite = 0
		p.cut.Store(true)
	}
	return n, err
}

// Close leaves closing to the session, which has an exit status to send first.
func (*pacer) Close() error { return nil }
