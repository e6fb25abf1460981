package unpack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"playpen/provisioning/internal/disk"
)

// spool copies r to a sparse file with no name, because finding free space takes
// random access. Nothing is left behind, even by a kill.
func spool(ctx context.Context, r io.Reader, dir string, limit int64) (*disk.Disk, error) {
	f, err := os.CreateTemp(dir, ".unpack-")
	if err != nil {
		return nil, err
	}
	w := &sparseWriter{ctx: ctx, f: f}
	if err = os.Remove(f.Name()); err == nil {
		_, err = io.CopyBuffer(w, io.LimitReader(r, limit+1), make([]byte, 64<<10))
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errors.New("it is cut short")
	case w.size > limit:
		err = fmt.Errorf("it holds more than the limit of %d bytes", limit)
	case err == nil:
		err = f.Truncate(w.size)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return disk.OfFile(f, w.size), nil
}

type sparseWriter struct {
	ctx  context.Context
	f    *os.File
	size int64
}

func (w *sparseWriter) Write(p []byte) (int, error) {
	err := context.Cause(w.ctx)
	if err == nil && !disk.IsZero(p) {
		_, err = w.f.WriteAt(p, w.size)
	}
	if err != nil {
		return 0, err
	}
	w.size += int64(len(p))
	return len(p), nil
}

// A counter reports how much has been read. It repeats r's first error, which
// looking ahead would otherwise swallow.
type counter struct {
	r           io.Reader
	done, total int64
	report      func(done, total int64)
	err         error
}

func (c *counter) Read(p []byte) (n int, _ error) {
	if c.err == nil {
		n, c.err = c.r.Read(p)
		c.done += int64(n)
		c.report(c.done, c.total)
	}
	return n, c.err
}
