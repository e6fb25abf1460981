package storage

import (
	"context"
	"errors"
	"io"
)

// Split reads the pieces from src as one stream, and cuts it anew into n parts. It
// calls part for each in turn, which must Copy that part's Ref, whole, from the
// Source that it is given. That checks every byte. Split checks the size of each piece, and that nothing
// is left. To check their digests as well, pass src through Checked.
func Split(ctx context.Context, src Source, pieces []Ref, n int, part func(i int, from Source) error) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		var err error
		for i := 0; i < len(pieces) && err == nil; i++ {
			err = copySized(ctx, w, src, pieces[i])
		}
		w.CloseWithError(err)
	}()
	next := SourceFunc(func(_ context.Context, w io.Writer, ref Ref) error {
		return copyPooled(w, io.LimitReader(r, ref.Size))
	})
	for i := range n {
		if err := part(i, next); err != nil {
			return err
		}
	}
	_, err := io.ReadFull(r, make([]byte, 1))
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil:
		return err
	}
	return errors.New("the pieces hold more than the parts")
}

// copySized is Copy without the digest.
func copySized(ctx context.Context, w io.Writer, src Source, ref Ref) error {
	sized := &sizedWriter{w: w, want: ref}
	err := src.CopyTo(ctx, sized, ref)
	if sized.size > ref.Size || err == nil && sized.size < ref.Size {
		return &CorruptError{Want: ref, Got: Ref{Size: sized.size}}
	}
	return err
}

// A sizedWriter passes on no write that would go past the size that it wants.
type sizedWriter struct {
	w    io.Writer
	want Ref
	size int64
}

func (s *sizedWriter) Write(p []byte) (int, error) {
	if s.size += int64(len(p)); s.size > s.want.Size {
		return 0, io.ErrShortWrite
	}
	return s.w.Write(p)
}
