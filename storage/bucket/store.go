package bucket

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"

	"playpen/storage"
)

// A Store is every result of a host, as its operator sees them: those in the embedded
// bucket's folder, and those in the outside bucket. It needs no running server.
type Store struct {
	Dir Dir
	// Outside returns the outside bucket, or nil if there is none. Reads call it
	// only for what Dir lacks, so earlier results open whatever state it is in.
	Outside func() (*Service, error)
}

// Objects returns the objects of a run.
func (s Store) Objects(id string) (storage.Source, error) {
	near, err := s.Dir.Objects(id)
	far := storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		outside, err := s.Outside()
		if err != nil {
			return err
		} else if outside == nil {
			return &storage.MissingError{Ref: ref}
		}
		objects, _ := outside.Objects(id) // The ID has been checked above.
		return objects.CopyTo(ctx, w, ref)
	})
	return storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		err := either(near, far).CopyTo(ctx, w, ref)
		if errors.As(err, new(*storage.MissingError)) {
			if s.Dir.isLeftOut(id) {
				return ErrLeftOut
			}
			// If the receipt is here, the run is damaged. It is not in another bucket.
			if _, why := s.Receipt(ctx, id, maxReceipt); errors.As(why, new(elsewhereError)) {
				return why
			}
		}
		return err
	}), err
}

// either asks second for what first does not hold.
func either(first, second storage.Source) storage.Source {
	return storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		if err := first.CopyTo(ctx, w, ref); !errors.As(err, new(*storage.MissingError)) {
			return err
		}
		return second.CopyTo(ctx, w, ref)
	})
}

// Receipt returns a run's receipt, unchecked, reading at most limit bytes.
func (s Store) Receipt(ctx context.Context, id string, limit int64) ([]byte, error) {
	receipt, err := s.Dir.Receipt(ctx, id, limit)
	if !errors.Is(err, fs.ErrNotExist) {
		return receipt, err
	}
	outside, openErr := s.Outside()
	if openErr != nil {
		return nil, openErr
	}
	if outside != nil {
		receipt, err = outside.Receipt(ctx, id, limit)
	}
	if others := s.Earlier(); errors.Is(err, fs.ErrNotExist) && len(others) > 0 {
		err = elsewhereError(others)
	}
	return receipt, err
}

// Earlier lists the outside buckets that have held results, but for the one that is set now.
func (s Store) Earlier() []string {
	buckets, _ := s.Dir.history()
	return slices.DeleteFunc(buckets, func(b string) bool {
		outside, err := s.Outside()
		return err == nil && outside != nil && b == outside.String()
	})
}

// Drop removes a run's objects from both places.
func (s Store) Drop(id string) error {
	outside, err := s.Outside()
	if err == nil && outside != nil {
		err = outside.Drop(id)
	}
	if err != nil {
		return err
	}
	return s.Dir.Drop(id)
}
