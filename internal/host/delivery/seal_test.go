package delivery_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	"playpen/internal/host/ledger"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/bucket"
	"playpen/test/hostrig"
)

var check = hostrig.Check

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
	for name, beginSealing := range map[string]func(*testing.T, *hostrig.Host, *hostrig.Machine, string){
		"results": func(t *testing.T, _ *hostrig.Host, c *hostrig.Machine, id string) {
			check(t, c.Call(wire.New(wire.OpReport, id, hostrig.EmptyReport)))
			check(t, c.Send(wire.New(wire.OpFinish, id, nil)))
		},
		"a loss that leaves the run open": func(t *testing.T, h *hostrig.Host, _ *hostrig.Machine, _ string) {
			h.Connect(t, "one") // Back without the run.
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			paused := pausedBucket{resume: make(chan struct{})}
			h := hostrig.New(t, func(o *scheduler.Options) {
				paused.Bucket = o.Bucket
				o.Bucket, o.Embedded = paused, paused
			})
			id, c := h.Queue(t, ""), h.Connect(t, "one")
			c.Start(t)
			beginSealing(t, h, c, id)
			synctest.Wait()
			check(t, h.Ledger.Apply(ledger.Change{Retire: []string{"one"}}))
			check(t, h.Prune())
			close(paused.resume)
			synctest.Wait()
			run := h.Record(t, id)
			if run.State != job.Lost || run.Open() {
				t.Errorf("%s: the run is %s, and open: %t", name, run.State, run.Open())
			}
			if name == "results" && !strings.Contains(run.Outcome.Error, "revoked") {
				t.Errorf("the reason is %q", run.Outcome.Error)
			}
		})
	}
}

func TestShortLogIsKeptWhileTheRestIsAskedFor(t *testing.T) {
	h := hostrig.New(t)
	id, c := h.Queue(t, ""), h.Connect(t, "one")
	c.Start(t)
	log, report := wire.New(wire.OpLog, id, wire.Log{}), hostrig.EmptyReport
	log.Data, report.Logs[job.Stdout] = []byte("seen"), storage.RefOf([]byte("seen, and more"))
	check(t, c.Call(log))
	check(t, c.Call(wire.New(wire.OpReport, id, report)))
	if err := c.Call(wire.New(wire.OpFinish, id, nil)); err == nil || wire.IsFinal(err) {
		t.Fatalf("finishing with a short log: %v", err)
	}
	h.Connect(t, "one") // Back without the run.
	run, err := h.Follow(t.Context(), id, job.Offsets{}, true, func(job.Update) error { return nil })
	if err != nil || run.Logs[job.Stdout] != storage.RefOf(log.Data) {
		t.Errorf("%d bytes were kept: %v", run.Logs[job.Stdout].Size, err)
	}
}

func TestLogsFlowWhileTheSchedulerIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := make(chan error, 1)
		disk <- nil
		h := hostrig.New(t, func(o *scheduler.Options) { o.CheckSpace = func() error { return <-disk } })
		id, c := h.Queue(t, ""), h.Connect(t, "one")
		c.Start(t)
		go h.Queue(t, "two") // This holds the scheduler up until the disk answers.
		synctest.Wait()

		log := wire.New(wire.OpLog, id, wire.Log{})
		log.Data = []byte("still here")
		check(t, c.Call(log))
		check(t, c.Call(wire.New(wire.OpPing, "", nil)))
		if got := h.Note(t, id).Data; string(got) != "still here" {
			t.Errorf("a follower got %q", got)
		}
		disk <- nil
		synctest.Wait()
	})
}

func TestOnlyTheHolderAddsToALog(t *testing.T) {
	h := hostrig.New(t)
	id := h.Queue(t, "")
	h.Connect(t, "one").Start(t)
	log := wire.New(wire.OpLog, id, wire.Log{})
	log.Data = []byte("forged")
	err := h.Connect(t, "two").Call(log)
	if got := h.Note(t, id).Data; err == nil || len(got) > 0 {
		t.Errorf("another machine got %v, and the log has %q", err, got)
	}
}
