package scheduler_test

import (
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/test/hostrig"
)

func TestCancelHoldsWhileTheLedgerTakesNothing(t *testing.T) {
	for _, restart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			h := hostrig.New(t)
			running, c := h.Queue(t, "one"), h.Connect(t, "one")
			c.Start(t)
			queued := h.Queue(t, "two")
			h.AlterLedger(t, "CREATE TRIGGER no_room BEFORE UPDATE ON runs BEGIN SELECT raise(FAIL, 'full'); END")
			for _, id := range []string{running, queued} {
				check(t, h.Cancel(id))
				if note := h.Note(t, id); note.Code != refusal.CancelUnrecorded || note.Note == "" {
					t.Errorf("the note is %+v", note)
				}
			}
			if told := <-c.Cancels; told != running {
				t.Errorf("the machine was told to stop %s", told)
			}
			if restart {
				c.Close()
				h.Close()
				h.Start(t)
				c = h.Connect(t, "one", running)
			}
			time.Sleep(2 * retryDelay)
			h.AlterLedger(t, "DROP TRIGGER no_room")
			h.Connect(t, "two").WantNoOffer(t)
			time.Sleep(2 * retryDelay)
			c.Deliver(t, running)
			if got := h.Record(t, queued).State; got != job.Cancelled || !h.Record(t, running).CancelAsked {
				t.Errorf("restart %t: the queued run is %s, and the other %+v", restart, got, h.Record(t, running))
			}
		})
	}
}
