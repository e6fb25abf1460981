package host

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/bucket"
)

// slow takes as long as hashing a large upload whose last piece is missing.
type slow struct {
	bucket.Bucket
	rounds *atomic.Int32
}

func (s slow) Objects(string) (storage.Source, error) {
	return storage.SourceFunc(func(_ context.Context, _ io.Writer, ref storage.Ref) error {
		s.rounds.Add(1)
		time.Sleep(20 * time.Millisecond)
		return &storage.MissingError{Ref: ref}
	}), nil
}

func TestRepeatedFinishEarnsNoTime(t *testing.T) {
	h := newHost(t)
	var rounds atomic.Int32
	h.Bucket = slow{h.Bucket, &rounds}
	id, c := submit(t, h, ""), connect(t, h, "one")
	c.start(t)
	r, ref := emptyReport, storage.RefOf([]byte("x"))
	r.Outputs = []wire.File{{Name: []byte("f"), Content: ref}}
	r.Pieces = []wire.Piece{{Ref: ref, MD5: make([]byte, 16)}}
	check(t, c.call(wire.New(wire.OpReport, id, r)))
	go func() {
		for c.Send(wire.New(wire.OpFinish, id, nil)) == nil {
		}
	}()
	for began := time.Now(); rounds.Load() == 0 && time.Since(began) < time.Minute; {
		time.Sleep(time.Millisecond)
	}
	h.mu.Lock()
	m := h.machine("one")
	m.plan.Drain = time.Millisecond
	m.reset = &reset{stage: job.Draining, began: time.Now().Add(-time.Second), forced: true, cancel: func() {}}
	h.touchAll()
	before := rounds.Load()
	h.mu.Unlock()
	for began := time.Now(); !state(t, h, id).State.Final() && time.Since(began) < time.Minute; {
		time.Sleep(10 * time.Millisecond)
	}
	// One round may have been under way.
	if got, more := state(t, h, id).State, rounds.Load()-before; got != job.Lost || more > 1 {
		t.Errorf("the run is %s after %d more rounds", got, more)
	}
}
