package scheduler_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage/bucket"
	"playpen/test/hostrig"
)

// A cramped bucket refuses an object that is larger than its room.
type cramped struct {
	bucket.Bucket
	room atomic.Int64
}

func (c *cramped) Seal(ctx context.Context, id string, objects []bucket.Object, receipt []byte) error {
	for _, o := range objects {
		if o.Size > c.room.Load() {
			return errors.New("it is full")
		}
	}
	return c.Bucket.Seal(ctx, id, objects, receipt)
}

func TestFullBucketStopsTheClockOfAnUpload(t *testing.T) {
	for _, outage := range []time.Duration{0, 4*time.Minute + 59*time.Second, time.Hour + time.Second} {
		synctest.Test(t, func(t *testing.T) {
			outside := &cramped{}
			h := hostrig.New(t, func(o *scheduler.Options) { outside.Bucket, o.Bucket = o.Bucket, outside })
			id, c := h.Queue(t, ""), h.Connect(t, "one")
			check(t, c.Call(wire.New(wire.OpReport, c.Start(t), hostrig.EmptyReport)))
			stall := func(d time.Duration) job.State { // The machine stays connected, and uploads nothing.
				for ; d > 0; d -= 30 * time.Second {
					check(t, c.Call(wire.New(wire.OpPing, "", nil)))
					time.Sleep(min(d, 30*time.Second))
				}
				synctest.Wait()
				return h.Record(t, id).State
			}
			outside.room.Store(h.Record(t, id).StoredBytes - 1)
			stall(outage)
			outside.room.Add(1)
			if got := stall(2 * time.Minute); got != job.Uploading {
				t.Errorf("soon after an outage of %s, the run is %s", outage, got)
			}
			if got := stall(3*time.Minute + time.Second); got != job.Lost {
				t.Errorf("with a bucket that works again after %s, a stalled run is %s", outage, got)
			}
		})
	}
}

func TestLocalVMUploadsToTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t, func(o *scheduler.Options) { o.Bucket = &cramped{} })
		plan := ledger.DefaultPlan("one")
		plan.Pool, plan.Driver, plan.Made = "vms", "qemu", time.Now()
		h.SetPlan(t, plan)
		synctest.Wait()
		for machine, embedded := range map[string]bool{"one": true, "two": false} {
			h.Queue(t, machine)
			c := h.Connect(t, machine)
			var resume wire.Resume
			check(t, c.Ask(wire.New(wire.OpStart, <-c.Offers, wire.Start{Claim: "mine"}), &resume))
			if resume.NoMD5 != embedded { // Only the embedded bucket does without.
				t.Errorf("%s is sent to a bucket that is not for it", machine)
			}
		}
	})
}
