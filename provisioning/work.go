package provisioning

import (
	"context"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"

	"playpen/provisioning/internal/disk"
	"playpen/provisioning/internal/layout"
)

// workers is enough requests in flight to keep a disk or a link busy.
const workers = 8

// Progress is told how many bytes of a stage are done. A total of 0 is unknown.
// Calls do not overlap.
type Progress func(stage string, done, total int64)

// meter starts a stage, and returns a function that adds to what is done.
func (p Progress) meter(stage string, total int64) func(int64) {
	if p == nil || total == 0 {
		return func(int64) {}
	}
	var mu sync.Mutex
	var done int64
	p(stage, 0, total)
	return func(n int64) {
		mu.Lock()
		defer mu.Unlock()
		done += n
		p(stage, done, total)
	}
}

// scratch is one worker's memory, which grows to the largest piece that it meets.
type scratch struct{ plain, packed []byte }

// buffer returns n bytes fit for direct I/O.
func (s *scratch) buffer(n int64) []byte {
	if int64(len(s.plain)) < n {
		s.plain = disk.Buffer(n)
	}
	return s.plain[:n:n]
}

// scratches holds the memory of each worker, so that one stage after another can use it.
type scratches [workers]scratch

// each calls do for every item on all the workers, until the first error.
func each[T any](
	ctx context.Context, c *scratches, items iter.Seq[T], do func(context.Context, *scratch, T) error,
) error {
	g, inner := errgroup.WithContext(ctx)
	queue := make(chan T)
	for i := range c {
		g.Go(func() error {
			for item := range queue {
				if err := do(inner, &c[i], item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for item := range items {
		if inner.Err() != nil {
			break
		}
		select {
		case queue <- item:
		case <-inner.Done():
		}
	}
	close(queue)
	if err := g.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// cut yields s in pieces that end on multiples of size. Where nextData is not nil,
// it passes over whole pieces that are known to be zeros, and calls skipped with their length.
func cut(s layout.Span, size int64, nextData func(int64) int64, skipped func(int64)) iter.Seq[layout.Span] {
	return func(yield func(layout.Span) bool) {
		for at := s.Offset; at < s.End(); {
			end := min(s.End(), (at/size+1)*size)
			if nextData != nil {
				if next := nextData(at); next >= end {
					end = max(end, min(s.End(), next/size*size))
					skipped(end - at)
					at = end
					continue
				}
			}
			if !yield(layout.Between(at, end)) {
				return
			}
			at = end
		}
	}
}
