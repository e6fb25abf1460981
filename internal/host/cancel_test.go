package host

import (
	"database/sql"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/job"
)

func alterLedger(t *testing.T, h *Host, statement string) {
	db, err := sql.Open("sqlite", filepath.Join(string(h.Share), "ledger"))
	check(t, err)
	defer db.Close()
	_, err = db.Exec(statement)
	check(t, err)
}

func TestCancelHoldsWhileTheLedgerTakesNothing(t *testing.T) {
	for _, restart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			h := newHost(t)
			running, c := submit(t, h, "one"), connect(t, h, "one")
			c.start(t)
			queued := submit(t, h, "two")
			alterLedger(t, h, "CREATE TRIGGER no_room BEFORE UPDATE ON runs BEGIN SELECT raise(FAIL, 'disk is full'); END")
			for _, id := range []string{running, queued} {
				check(t, h.Cancel(id))
				if note := noteOf(t, h, id); note != job.CancelUnrecorded {
					t.Errorf("the note is %q", note)
				}
			}
			if told := <-c.cancels; told != running {
				t.Errorf("the machine was told to stop %s", told)
			}
			if restart {
				c.Close()
				h.Close()
				var err error
				h, err = New(h.Options)
				check(t, err)
				defer h.Close()
				c = connect(t, h, "one", running)
			}
			time.Sleep(2 * retryDelay)
			alterLedger(t, h, "DROP TRIGGER no_room")
			connect(t, h, "two").wantNoOffer(t)
			time.Sleep(2 * retryDelay)
			c.deliver(t, running)
			if got := state(t, h, queued).State; got != job.Cancelled || !state(t, h, running).CancelAsked {
				t.Errorf("restart %t: the queued run is %s, and the other %+v", restart, got, state(t, h, running))
			}
		})
	}
}
