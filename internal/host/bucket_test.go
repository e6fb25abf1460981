package host

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/bucket"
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

// stalledUpload returns a host with a run whose machine stays connected and uploads nothing.
func stalledUpload(t *testing.T) (_ *cramped, state func() job.State) {
	dir := t.TempDir()
	embedded, bucketErr := bucket.NewServer(bucket.Dir(dir))
	book, ledgerErr := ledger.Open(filepath.Join(dir, "ledger"))
	key, keyErr := signing.GenerateKey()
	signer, signerErr := signing.NewSigner(key)
	run := job.Run{
		ID: job.NewID(), State: job.Uploading, Machine: job.LocalMachine, Claim: "claim", Reported: job.Exited(0, ""),
		Statement: storage.RefOf(key).Digest, StoredBytes: 1000, Submitted: time.Now(), Started: time.Now(),
	}
	if err := errors.Join(bucketErr, ledgerErr, keyErr, signerErr, book.Add(run, key)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { book.Close() })
	outside := &cramped{Bucket: embedded}
	h, err := New(Options{Ledger: book, Bucket: outside, Embedded: embedded, Spool: filepath.Join(dir, "spool"), Receipts: signer, LostAfter: 5 * time.Minute, WorkspaceIdle: time.Hour, Logf: t.Logf})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.runs[run.ID].hold(&session{runs: map[string]*live{}, outbox: make(chan wire.Message, 8)})
	h.arm(h.runs[run.ID])
	return outside, func() job.State {
		synctest.Wait()
		stored, _ := book.Run(run.ID)
		return stored.State
	}
}

func TestFullBucketStopsTheClockOfAnUpload(t *testing.T) {
	for _, outage := range []time.Duration{0, 4*time.Minute + 59*time.Second, time.Hour + time.Second} {
		synctest.Test(t, func(t *testing.T) {
			outside, state := stalledUpload(t)
			outside.room.Store(999)
			time.Sleep(outage)
			outside.room.Store(1000)
			if time.Sleep(2 * time.Minute); state() != job.Uploading {
				t.Errorf("soon after an outage of %s, the run is %s", outage, state())
			}
			if time.Sleep(3*time.Minute + time.Second); state() != job.Lost {
				t.Errorf("with a bucket that works again after %s, a stalled run is %s", outage, state())
			}
		})
	}
}

func TestLocalVMUploadsToTheHost(t *testing.T) {
	h := &Host{Options: Options{Bucket: &cramped{}, Embedded: &cramped{}}, machines: map[string]*machine{"vm": {plan: ledger.Plan{Pool: "vms"}}, "laptop": {}}}
	if h.bucketFor(&live{Run: job.Run{Machine: "vm"}}) != h.Embedded || h.bucketFor(&live{Run: job.Run{Machine: "laptop"}}) != h.Bucket {
		t.Error("a machine is sent to a bucket that is not for it")
	}
}
