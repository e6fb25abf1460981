package scheduler_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/test/hostrig"
)

func TestLostRunThatNeverBeganFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		id, c := h.Queue(t, ""), h.Connect(t, "one")
		c.Start(t)
		time.Sleep(h.LostAfter + time.Second)
		if got := h.Record(t, id).State; got != job.Lost {
			t.Fatalf("the run of a silent machine is %s", got)
		}
		c = h.Connect(t, "one", id)
		if err := c.Call(wire.New(wire.OpStart, id, wire.Start{Claim: "mine"})); !wire.IsFinal(err) {
			t.Fatalf("asking again gave %v", err)
		}
		if got := h.Connected()["one"]; got != job.Idle {
			t.Errorf("the machine is %s", got)
		}
	})
}

func TestRunStartsOnlyOnceAndOnlyWhenRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		id, c := h.Queue(t, ""), h.Connect(t, "one")
		<-c.Offers
		start := func(c *hostrig.Machine, claim string) error {
			return c.Call(wire.New(wire.OpStart, id, wire.Start{Claim: claim}))
		}
		if err := start(h.Connect(t, "two"), "theirs"); !wire.IsFinal(err) {
			t.Errorf("a machine that had no offer got %v", err)
		}
		h.AlterLedger(t, "CREATE TRIGGER no_room BEFORE UPDATE ON runs BEGIN SELECT raise(FAIL, 'full'); END")
		if err := start(c, "mine"); err == nil || wire.IsFinal(err) {
			t.Errorf("a start that could not be recorded got %v", err)
		}
		h.AlterLedger(t, "DROP TRIGGER no_room")
		check(t, start(c, "mine"))

		h.Close()
		h.Start(t)
		c, other := h.Connect(t, "one", id), h.Connect(t, "two")
		other.WantNoOffer(t)
		check(t, start(c, "mine")) // The first answer may have been lost.
		if !wire.IsFinal(start(c, "another")) || !wire.IsFinal(start(other, "mine")) {
			t.Error("a second attempt may start")
		}
	})
}

func TestOperatorGetsCodes(t *testing.T) {
	h := hostrig.New(t, func(o *scheduler.Options) { o.CheckSpace = func() error { return errors.New("it is full") } })
	j := job.Job{ID: job.NewID(), Program: job.Program{
		Entry: job.Entry{Path: "s"}, Command: []string{"s"}, Limits: job.Limits{TimeoutMS: 1},
	}}
	submit := func(key *signing.Signer) error {
		bundle, _, err := key.Sign(j)
		check(t, err)
		return h.Submit(bundle, job.Submission{})
	}
	_, placeErr := choose(t, h, job.Need{Unconfined: true})
	for code, err := range map[refusal.Code]error{
		refusal.JobNotVerified:      submit(h.Options.Receipts),
		refusal.HostDiskFull:        submit(h.Jobs),
		refusal.RunNotRead:          h.Cancel(j.ID),
		refusal.NoUnconfinedMachine: placeErr,
	} {
		if !refusal.Is(err, code) || strings.Contains(err.Error(), "{") {
			t.Errorf("want %s, got %v", code, err)
		}
	}
}

func TestScriptIsLookedUpWhileTheSchedulerIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := make(chan error)
		h := hostrig.New(t, func(o *scheduler.Options) { o.CheckSpace = func() error { return <-disk } })
		c := h.Connect(t, "one")
		synctest.Wait()
		go h.Queue(t, "two") // This holds the scheduler up until the disk answers.
		synctest.Wait()
		if err := c.Call(wire.New(wire.OpOwn, "", wire.Own{Script: "missing", Claim: "mine"})); !wire.IsFinal(err) {
			t.Errorf("a script that is not in the share got %v", err)
		}
		close(disk)
		synctest.Wait()
	})
}
