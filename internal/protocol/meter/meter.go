// Package meter counts the bytes of a long transfer for whoever listens on its context.
// With no listener, and for a transfer that is small and quick, it does nothing.
package meter

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"playpen/storage"
)

const (
	// A transfer is reported from the start if it is large, and otherwise once it is slow.
	large    = 64 << 20
	slow     = 500 * time.Millisecond
	interval = 150 * time.Millisecond
)

// Progress is how far a stage has come, in bytes. A Total of 0 is unknown, and the
// zero Progress says that nothing is under way.
type Progress struct {
	Stage string `json:"stage"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

// The stages in which a machine gets a wheel set ready, once it has fetched it. The host knows them by these names.
const (
	Unpacking = "unpacking"
	Compiling = "compiling"
)

// Outline returns the stage, and how many quarters of it are done.
func (p Progress) Outline() string {
	if p.Total <= 0 || p.Done < 0 || p.Done > p.Total {
		return p.Stage
	}
	return fmt.Sprintf("%s, %d%% done", p.Stage, int(4*float64(p.Done)/float64(p.Total))*25)
}

type listenerKey struct{}

// With returns a context whose transfers are reported to listen.
func With(ctx context.Context, listen func(Progress)) context.Context {
	return context.WithValue(ctx, listenerKey{}, listen)
}

// Report passes on what was counted elsewhere.
func Report(ctx context.Context, p Progress) {
	if listen, ok := ctx.Value(listenerKey{}).(func(Progress)); ok {
		listen(p)
	}
}

// A Meter counts one stage. It is safe for concurrent use, and a nil one does nothing.
type Meter struct {
	listen func(Progress)

	mu           sync.Mutex
	progress     Progress
	due          time.Time
	heard, ended bool
}

// Start begins a stage, or returns nil if no one listens. Defer its End.
func Start(ctx context.Context, stage string, total int64) *Meter {
	listen, ok := ctx.Value(listenerKey{}).(func(Progress))
	if !ok {
		return nil
	}
	m := &Meter{listen: listen, progress: Progress{Stage: stage, Total: total}}
	if total < large {
		m.due = time.Now().Add(slow)
	}
	m.Add(0)
	return m
}

// Add counts n more bytes as done.
func (m *Meter) Add(n int64) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.progress.Done += n
	if now := time.Now(); !m.ended && !now.Before(m.due) {
		m.due, m.heard = now.Add(interval), true
		m.listen(m.progress)
	}
}

// End ends the stage. Nothing is reported once it has returned.
func (m *Meter) End() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.heard && !m.ended {
		m.listen(Progress{})
	}
	m.ended = true
}

// Source returns src, counting what is copied from it.
func (m *Meter) Source(src storage.Source) storage.Source {
	if m == nil {
		return src
	}
	return storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		return src.CopyTo(ctx, io.MultiWriter(w, counter{m}), ref)
	})
}

// Store adds ref to batch, and counts it whether or not it had to be copied.
func (m *Meter) Store(ctx context.Context, batch *storage.Batch, src storage.Source, ref storage.Ref) error {
	if m == nil {
		return batch.Add(ctx, src, ref)
	}
	held := ref.Size
	defer func() { m.Add(held) }()
	return batch.Add(ctx, storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		held = 0
		return m.Source(src).CopyTo(ctx, w, ref)
	}), ref)
}

// Reader returns r, counting what is read from it.
func (m *Meter) Reader(r io.Reader) io.Reader {
	if m == nil {
		return r
	}
	return io.TeeReader(r, counter{m})
}

type counter struct{ *Meter }

func (c counter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
