package rescuers

import (
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/capture"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage/bucket"
)

// waitingReset always has a restore to be done.
type waitingReset struct{ Resets }

func (waitingReset) Arrive(reset.Rescuer, job.Hardware) (wire.Orders, error) {
	return wire.Orders{Restore: job.Restore{Image: "clean"}}, nil
}

func TestAWaitingCaptureIsForTheStickAloneAndStopsItsRestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results, err := bucket.NewServer(bucket.Dir(t.TempDir()))
		if err != nil {
			t.Fatal(err)
		}
		srv := &Server{Captures: &capture.Captures{Bucket: results, Logf: t.Logf}, Resets: waitingReset{}}
		ask := func(image string, op wire.Op, body any) (any, error) {
			from := reset.Rescuer{Machine: "one", Image: image}
			s := &session{Server: srv, from: from, greeted: true, sender: srv.Captures.From("one")}
			return s.handle(wire.New(op, "", body))
		}
		if orders, err := ask("", wire.OpArrive, job.Hardware{}); err != nil || orders.(wire.Orders).Restore.Image == "" {
			t.Fatal(orders, err)
		}
		go func() { _ = srv.Captures.Await(t.Context(), "one", func(wire.CaptureState) error { return nil }) }()
		synctest.Wait()
		if orders, err := ask("", wire.OpArrive, job.Hardware{}); err != nil || orders.(wire.Orders).Restore.Image != "" {
			t.Errorf("the disk that the operator wants would be erased: %v, %v", orders, err)
		}
		offer := wire.Capture{Version: wire.CaptureVersion}
		if _, err := ask("clean", wire.OpCapture, offer); err == nil {
			t.Error("a system that came over the network may send a disk")
		}
		if _, err := ask("", wire.OpCapture, offer); err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second) // The operator is told.
	})
}
