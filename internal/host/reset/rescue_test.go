package reset_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/reset"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/driver"
	"playpen/provisioning/manual"
	"playpen/storage/share"
	"playpen/test/hostrig"
)

var stick = reset.Rescuer{Machine: "one"}

// byHand returns a host whose machine one has the manual driver, and the pinned name of its image.
func byHand(t *testing.T) (*hostrig.Host, string) {
	h := hostrig.New(t, func(o *scheduler.Options) {
		o.Drive = func(ctx context.Context, _ ledger.Plan, laptop driver.Laptop) (driver.Fresh, error) {
			return manual.Driver{}.Reset(ctx, driver.Machine{Laptop: laptop})
		}
	})
	storeImage(t, h, "one")
	item, err := h.Share.Lookup(share.Images, share.Name{Base: "clean"})
	check(t, err)
	return h, item.Pinned.String()
}

func startReset(t *testing.T, h *hostrig.Host) <-chan error {
	outcome := make(chan error, 1)
	go func() {
		outcome <- h.Reset(t.Context(), "one", job.ResetOrder{}, func(job.ResetProgress) error { return nil })
	}()
	synctest.Wait()
	return outcome
}

func orders(t *testing.T, h *hostrig.Host) wire.Orders {
	orders, err := h.Machines().Arrive(stick, job.Hardware{})
	check(t, err)
	return orders
}

func TestAStickRestoresByItselfOnlyWhatWasRecordedForAWaitingReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, image := byHand(t)
		restore := job.Restore{Image: image, Disk: "4711", Quick: true}
		check(t, h.Machines().Restored(stick, wire.Restored{Restore: restore})) // Nobody has confirmed this one.
		outcome := startReset(t, h)
		if got := orders(t, h); got.Restore != (job.Restore{}) || !strings.Contains(got.Note, "no disk has been recorded") {
			t.Fatalf("with nothing recorded it is told %+v", got)
		}
		check(t, h.Machines().Restored(stick, wire.Restored{Restore: restore, Confirmed: true}))
		synctest.Wait()
		if got := orders(t, h); got != (wire.Orders{}) {
			t.Fatalf("after the restore it is told %+v", got)
		}
		h.Connect(t, "one")
		check(t, <-outcome)
		if got := orders(t, h); got != (wire.Orders{}) {
			t.Fatalf("with no reset it is told %+v", got)
		}

		startReset(t, h)
		if got := orders(t, h); got.Restore != restore {
			t.Fatalf("at the next reset it is told %+v", got)
		}
		storeImage(t, h, "two")
		if got := orders(t, h); got.Restore != (job.Restore{}) || got.Note == "" {
			t.Fatalf("once the name is another machine's it is told %+v", got)
		}
	})
}

func TestAConfirmedRestoreNeverOutranksSetupAndOutlastsTheHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, image := byHand(t)
		chosen := job.Restore{Image: image, Disk: "4711"}
		check(t, h.Ledger.Save(ledger.Restore{Machine: "one", Restore: chosen}))
		startReset(t, h)
		report := wire.Restored{Restore: job.Restore{Image: image, Disk: "other"}, Confirmed: true, Removable: true}
		check(t, h.Machines().Restored(stick, report))
		synctest.Wait()
		if got := h.Resets()["one"]; got.Stage != job.ByHand {
			t.Fatalf("after a restore to a USB disk the reset stands at %+v", got)
		}
		report.Removable = false
		check(t, h.Machines().Restored(stick, report))
		h.Close()
		h.Start(t)
		synctest.Wait()
		if got, err := h.Ledger.RestoreOf("one"); err != nil || got != chosen || h.Resets()["one"].Stage != job.Returning {
			t.Errorf("%+v is recorded (%v), and the reset stands at %+v", got, err, h.Resets())
		}
	})
}

func TestOnlyAGoodRestoreOfItsOwnImageEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, image := byHand(t)
		startReset(t, h)
		report := wire.Restored{Restore: job.Restore{Image: image}}
		_ = h.Machines().Restored(stick, wire.Restored{Restore: report.Restore, Error: "\x1b[2Jbroken"})
		_ = h.Machines().Restored(stick, wire.Restored{Restore: job.Restore{Image: "clean"}})
		_ = h.Machines().Restored(reset.Rescuer{Machine: "two"}, report)
		_ = h.Machines().Restored(reset.Rescuer{Machine: "one", Image: "other"}, report)
		synctest.Wait()
		if got := h.Resets()["one"]; got.Stage != job.ByHand || strings.Contains(got.Step, "\x1b") {
			t.Errorf("the reset stands at %+v", got)
		}
	})
}

func TestProgressHasTheTimeLeftAndAStickMayStayIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, image := byHand(t)
		outcome := startReset(t, h)
		for _, done := range []int64{100, 200} {
			time.Sleep(10 * time.Second)
			h.Machines().Restoring(stick, meter.Progress{Stage: "comparing", Done: done, Total: 1000})
		}
		if got := h.Resets()["one"].String(); got != "comparing, 200 B of 1000 B, 1m20s left" {
			t.Error(got)
		}
		if h.Reset(t.Context(), "one", job.ResetOrder{Cancel: true}, nil) == nil {
			t.Fatal("the reset was called off in the middle of the restore")
		}
		check(t, h.Machines().Restored(stick, wire.Restored{Restore: job.Restore{Image: image}}))
		for range 60 {
			time.Sleep(time.Minute)
			h.Machines().Restoring(stick, meter.Progress{Stage: "waiting"})
		}
		c := h.Connect(t, "one")
		check(t, <-outcome)
		id := h.Queue(t, "one")
		c.Start(t)
		if got := h.Record(t, id).Reset; got.To != "image "+image || got.How != job.DoneByHand {
			t.Errorf("the next run has %+v", got)
		}
	})
}
