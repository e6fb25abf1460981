package host

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/bucket"
)

// A pausedBucket holds every call up until resume is closed.
type pausedBucket struct {
	bucket.Bucket
	resume chan struct{}
}

func (b pausedBucket) Objects(id string) (storage.Source, error) {
	<-b.resume
	return b.Bucket.Objects(id)
}

func (b pausedBucket) Seal(ctx context.Context, id string, objects []bucket.Object, receipt []byte) error {
	<-b.resume
	return b.Bucket.Seal(ctx, id, objects, receipt)
}

func TestRevocationDuringSealingIsKept(t *testing.T) {
	for name, beginSealing := range map[string]func(*testing.T, *Host, *caller, string){
		"results": func(t *testing.T, _ *Host, c *caller, id string) {
			check(t, c.call(wire.New(wire.OpReport, id, emptyReport)))
			check(t, c.Send(wire.New(wire.OpFinish, id, nil)))
		},
		"a loss that leaves the run open": func(t *testing.T, h *Host, _ *caller, _ string) {
			connect(t, h, "one") // Back without the run.
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := newHost(t)
			paused := pausedBucket{h.Bucket, make(chan struct{})}
			h.Bucket, h.Embedded = paused, paused
			id, c := submit(t, h, ""), connect(t, h, "one")
			c.start(t)
			beginSealing(t, h, c, id)
			synctest.Wait()
			check(t, h.Ledger.Save(ledger.Retirement("one")))
			check(t, h.Prune())
			close(paused.resume)
			synctest.Wait()
			run := state(t, h, id)
			if run.State != job.Lost || run.Open() {
				t.Errorf("%s: the run is %s, and open: %t", name, run.State, run.Open())
			}
			if name == "results" && !strings.Contains(run.Outcome.Error, "revoked") {
				t.Errorf("the reason is %q", run.Outcome.Error)
			}
		})
	}
}
