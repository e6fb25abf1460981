package host

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"sync"
	"time"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// CapturePrefix starts the bucket's ID of every capture, and of no run.
const CapturePrefix = "capture-"

// A CaptureBucket holds the chunks of a disk until the operator has checked them.
type CaptureBucket interface {
	Grant(ctx context.Context, id string, ref storage.Ref, md5 []byte) (url string, _ http.Header, _ error)
	// Drop removes what is stored under id, and voids its grants.
	Drop(id string) error
}

// Captures lets a rescue stick write to the bucket while an operator waits for its
// disk, and at no other time. It is safe for concurrent use.
type Captures struct {
	Bucket      CaptureBucket
	BucketRoute wire.Bucket
	// Budget is the most that one capture may send.
	Budget int64
	Logf   func(format string, args ...any)

	mu      sync.Mutex
	awaited map[string]*capture // By machine, in lower case.
}

// Captures.mu guards the fields of a capture.
type capture struct {
	wire.CaptureState
	charged int64
	// over says that no more grants are given, and err why, if it went wrong.
	over    bool
	err     error
	changed signal
}

func (c *capture) end(err error) {
	if !c.over {
		c.over, c.err = true, err
		c.changed.fire()
	}
}

// Await takes one disk from machine's stick, and tells emit how that stands. What was
// sent stays in the bucket until ctx ends or the capture fails, and is then dropped.
func (cs *Captures) Await(ctx context.Context, machine string, emit func(wire.CaptureState) error) error {
	key, c := strings.ToLower(machine), &capture{CaptureState: wire.CaptureState{ID: CapturePrefix + rand.Text()}}
	cs.mu.Lock()
	if cs.awaited[key] != nil {
		cs.mu.Unlock()
		return wire.Final("another command is waiting for the disk of %s; stop that one first", machine)
	}
	if cs.awaited == nil {
		cs.awaited = map[string]*capture{}
	}
	cs.awaited[key] = c
	cs.mu.Unlock()
	defer func() {
		cs.mu.Lock()
		c.end(context.Canceled)
		delete(cs.awaited, key)
		cs.mu.Unlock()
		if err := cs.Bucket.Drop(c.ID); err != nil {
			cs.Logf("cannot clear a capture of %s from the bucket: %v", machine, err)
		}
	}()
	for {
		cs.mu.Lock()
		state, err, changed := c.CaptureState, c.err, c.changed.next()
		cs.mu.Unlock()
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
			time.Sleep(50 * time.Millisecond) // One update for many chunks.
		}
	}
}
