package storage

import (
	"context"
	"errors"
	"io"
)

// Split reads the pieces from src as one stream, and cuts it anew into n parts. It
// calls part for each in turn, which must Copy that part's Ref, whole, from the
// Source that it is given. That checks every byte, and Split checks that nothing is left.
// To check the digests of the pieces as well, pass src through Checked.
func Split(ctx context.Context, src Source, pieces []Ref, n int, part func(i int, from Source) error) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() {
		var err error
		for i := 0; i < len(pieces) && err == nil; i++ {
			err = src.CopyTo(ctx, w, pieces[i])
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
	last := pieces[len(pieces)-1]
	return &CorruptError{Want: last, Got: Ref{Size: last.Size + 1}}
}
