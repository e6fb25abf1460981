package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/dustin/go-humanize"
)

// A Source holds content. It need not be honest: read it through Copy.
type Source interface {
	// CopyTo writes what the source holds under ref to w, and stops at w's first
	// error. If it holds nothing there, the error is a *MissingError.
	CopyTo(ctx context.Context, w io.Writer, ref Ref) error
}

// SourceFunc makes a Source of a function.
type SourceFunc func(ctx context.Context, w io.Writer, ref Ref) error

// CopyTo calls f.
func (f SourceFunc) CopyTo(ctx context.Context, w io.Writer, ref Ref) error { return f(ctx, w, ref) }

// Stream is a Source that answers one request, whatever the Ref, with the rest of r.
func Stream(r io.Reader) Source {
	return SourceFunc(func(_ context.Context, w io.Writer, _ Ref) error { return copyPooled(w, r) })
}

// A MissingError says that a Source does not hold Ref.
type MissingError struct{ Ref Ref }

func (e *MissingError) Error() string {
	return fmt.Sprintf("content sha256:%.12s is missing", e.Ref.Digest)
}

// A CorruptError says that a Source gave other bytes than Want names. Reading
// stops once there is too much, so Got is then not the whole.
type CorruptError struct{ Want, Got Ref }

func (e *CorruptError) Error() string {
	switch {
	case e.Got.Size > e.Want.Size:
		return fmt.Sprintf("content is longer than its signed size of %d bytes", e.Want.Size)
	case e.Got.Size < e.Want.Size:
		return fmt.Sprintf("content has %d bytes, shorter than its signed size of %d", e.Got.Size, e.Want.Size)
	}
	return fmt.Sprintf("content does not match its digest (want sha256:%.12s, got sha256:%.12s)",
		e.Want.Digest, e.Got.Digest)
}

// IsDamage reports whether err says that content is missing or corrupt, and not that it was out of reach.
func IsDamage(err error) bool {
	return errors.As(err, new(*MissingError)) || errors.As(err, new(*CorruptError))
}

// Copy writes ref's content to w, never more than ref.Size bytes. A mismatch is
// a *CorruptError, which is known only at the end: trust nothing that w received
// until Copy has returned nil.
func Copy(ctx context.Context, w io.Writer, src Source, ref Ref) error {
	cw := &checkedWriter{ctx: ctx, w: w, want: ref, seen: NewHasher()}
	var err error
	if ref.Size > 0 { // Empty content is known without asking.
		err = src.CopyTo(ctx, cw, ref)
	}
	got := cw.seen.Ref()
	switch {
	case cw.err != nil:
		return cw.err
	case err != nil:
		return err
	case got != ref:
		return &CorruptError{Want: ref, Got: got}
	}
	return nil
}

// Checked returns a Source that reads src through Copy.
func Checked(src Source) Source {
	return SourceFunc(func(ctx context.Context, w io.Writer, ref Ref) error { return Copy(ctx, w, src, ref) })
}

// ReadAll returns ref's content, checked. It refuses a Ref above limit bytes unread.
func ReadAll(ctx context.Context, src Source, ref Ref, limit int64) ([]byte, error) {
	if ref.Size < 0 || ref.Size > limit {
		return nil, fmt.Errorf("its size of %d bytes is outside the limit of %s", ref.Size, humanize.IBytes(uint64(limit)))
	}
	buf := bytes.NewBuffer(make([]byte, 0, ref.Size))
	if err := Copy(ctx, buf, src, ref); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}

// worthHashingAside is the least that is hashed on another processor while it is being written.
// For less, such as one SFTP packet, waking that processor costs more than it saves.
const worthHashingAside = 256 << 10

// checkedWriter keeps its first error, because a Source may wrap or drop it.
type checkedWriter struct {
	ctx  context.Context
	w    io.Writer
	want Ref
	seen *Hasher
	err  error
}

func (c *checkedWriter) Write(p []byte) (n int, _ error) {
	size := c.seen.size + int64(len(p))
	switch {
	case c.err != nil:
	case c.ctx.Err() != nil:
		c.err = context.Cause(c.ctx)
	case size > c.want.Size:
		c.err = &CorruptError{Want: c.want, Got: Ref{Size: size}}
	case len(p) >= worthHashingAside && c.w != io.Discard:
		var hashing sync.WaitGroup
		hashing.Go(func() { _, _ = c.seen.Write(p) })
		n, c.err = c.w.Write(p)
		hashing.Wait()
	default:
		n, c.err = c.w.Write(p)
		_, _ = c.seen.Write(p[:n])
	}
	return n, c.err
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// copyPooled is io.Copy without a new buffer for each of many small files.
func copyPooled(w io.Writer, r io.Reader) error {
	buf := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buf)
	_, err := io.CopyBuffer(w, struct{ io.Reader }{r}, buf[:])
	return err
}
