package reset_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/driver"
	"playpen/storage"
	"playpen/storage/bucket"
	"playpen/test/hostrig"
)

var check = hostrig.Check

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
	var rounds atomic.Int32
	h := hostrig.New(t, func(o *scheduler.Options) { o.Bucket = slow{o.Bucket, &rounds} })
	plan := ledger.DefaultPlan("one")
	plan.Drain, plan.Made = time.Nanosecond, time.Now()
	h.SetPlan(t, plan)
	id, c := h.Queue(t, ""), h.Connect(t, "one")
	c.Start(t)
	r, ref := hostrig.EmptyReport, storage.RefOf([]byte("x"))
	r.Outputs = []wire.File{{Name: []byte("f"), Content: ref}}
	r.Pieces = []wire.Piece{{Ref: ref, MD5: make([]byte, 16)}}
	check(t, c.Call(wire.New(wire.OpReport, id, r)))
	go func() {
		for c.Send(wire.New(wire.OpFinish, id, nil)) == nil {
		}
	}()
	for began := time.Now(); rounds.Load() == 0 && time.Since(began) < time.Minute; {
		time.Sleep(time.Millisecond)
	}
	var before int32
	_ = h.Reset(t.Context(), "one", job.ResetOrder{Force: true}, func(job.ResetProgress) error {
		before = rounds.Load()
		return errors.New("the reset goes on without a watcher")
	})
	for began := time.Now(); !h.Record(t, id).State.Final() && time.Since(began) < time.Minute; {
		time.Sleep(10 * time.Millisecond)
	}
	// One round may have been under way.
	if got, more := h.Record(t, id).State, rounds.Load()-before; got != job.Lost || more > 1 {
		t.Errorf("the run is %s after %d more rounds", got, more)
	}
}

func TestFailedResetQuarantinesUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := errors.New("no such snapshot")
		h := hostrig.New(t, func(o *scheduler.Options) {
			o.Drive = func(context.Context, ledger.Plan, driver.Laptop) (driver.Fresh, error) {
				return driver.Fresh{}, failure
			}
		})
		setUp(t, h, "command")
		if err := resetTo(t, h, ""); !refusal.Is(err, refusal.Quarantined) {
			t.Fatalf("the reset ended with %v", err)
		}
		h.Close()
		h.Start(t)
		id := h.Queue(t, "one")
		h.Connect(t, "one").WantNoOffer(t)
		if got := h.Connected()["one"]; got != job.Quarantined {
			t.Errorf("after a restart the machine is %s", got)
		}
		failure = nil
		check(t, resetTo(t, h, ""))
		if _, offered := h.Assigned("one", id); !offered {
			t.Error("the machine is not back in service")
		}
	})
}
