// Package capture lets a rescue stick send its machine's disk to the bucket while an operator waits for that disk,
// and at no other time.
package capture

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"time"

	"playpen/internal/host/loop"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// Prefix starts the bucket's ID of every capture, and of no run.
const Prefix = "capture-"

// A Bucket holds the chunks of a disk until the operator has checked them.
type Bucket interface {
	Grant(ctx context.Context, id string, ref storage.Ref, md5 []byte) (url string, _ http.Header, _ error)
	// Drop removes what is stored under id, and voids its grants.
	Drop(id string) error
}

// Captures holds the captures that operators are waiting for. It is safe for concurrent use.
type Captures struct {
	Bucket Bucket
	// Budget is the most that one capture may send.
	Budget int64
	Logf   func(format string, args ...any)

	awaited sync.Map // A *capture for each machine, in lower case.
}

type capture struct {
	id string
	// granting counts the grants that are being made. The capture is dropped only after them, so that all are voided.
	granting sync.WaitGroup

	mu    sync.Mutex
	state wire.CaptureState
	// over says that no more grants are given, and err why, if the capture went wrong.
	over    bool
	err     error
	changed loop.Signal
}

// update applies change and tells the operator, unless the capture is over. It reports whether it did.
func (c *capture) update(change func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return false
	}
	change()
	c.changed.Fire()
	return true
}

func (c *capture) fail(err error) { c.update(func() { c.over, c.err = true, err }) }

// IsAwaited reports whether an operator is waiting for machine's disk.
func (cs *Captures) IsAwaited(machine string) bool {
	_, awaited := cs.awaited.Load(strings.ToLower(machine))
	return awaited
}

// Await takes one disk from machine's stick, and tells emit how that stands. What was
// sent stays in the bucket until ctx ends or the capture fails, and is then dropped.
func (cs *Captures) Await(ctx context.Context, machine string, emit func(wire.CaptureState) error) error {
	key, id := strings.ToLower(machine), Prefix+rand.Text()
	c := &capture{id: id, state: wire.CaptureState{ID: id}}
	if _, taken := cs.awaited.LoadOrStore(key, c); taken {
		return refusal.CaptureAwaited.With(refusal.Fields{"machine": machine})
	}
	defer func() {
		cs.awaited.Delete(key)
		c.fail(context.Canceled)
		c.granting.Wait()
		if err := cs.Bucket.Drop(id); err != nil {
			cs.Logf("cannot clear a capture of %s from the bucket: %v", machine, err)
		}
	}()
	for {
		c.mu.Lock()
		state, err, changed := c.state, c.err, c.changed.Next()
		c.mu.Unlock()
		if err == nil {
			err = emit(state)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
			time.Sleep(50 * time.Millisecond) // Send one update for many chunks.
		}
	}
}
