package scheduler_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/test/hostrig"
)

var unconfinedOnOne = job.Place{Machine: "one", Unconfined: true}

func takeOver(t *testing.T, h *hostrig.Host, c *hostrig.Machine, place job.Place) {
	h.QueueAt(t, place, job.NoWait)
	c.Deliver(t, c.Start(t))
}

func choose(t *testing.T, h *hostrig.Host, need job.Need) (job.Place, error) {
	placement, err := h.Place(t.Context(), need, func(string) error { return nil })
	return placement.Place, err
}

func TestTakenOverMachineGetsOnlyJobsThatNameIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		c := h.Permissive(t, "one")
		takeOver(t, h, c, unconfinedOnOne)
		waiting := []string{h.Queue(t, "")}
		time.Sleep(time.Second)
		waiting = append(waiting, h.QueueAt(t, job.Place{Machine: "one", Picked: true}, job.NoWait))
		c.WantNoOffer(t)
		for _, id := range waiting {
			if note := h.Note(t, id).Note; !strings.Contains(note, "one has run an unconfined job") {
				t.Errorf("the note is %q", note)
			}
		}
		h.Queue(t, "one")
		c.Deliver(t, c.Start(t))

		h.Accept(t, "one")
		for _, id := range waiting {
			if got := c.Start(t); got != id {
				t.Errorf("it got %s, not %s", got, id)
			}
		}
		takeOver(t, h, c, unconfinedOnOne) // The owner's word does not cover this one.
		check(t, h.Prune())
		h.Queue(t, "")
		c.WantNoOffer(t)
	})
}

func TestTakeoverStartsTheWaitOfQueuedRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		c := h.Connect(t, "one")
		h.QueueAt(t, unconfinedOnOne, job.NoWait)
		id := h.QueueAt(t, job.Place{}, 10*time.Second)
		time.Sleep(20 * time.Second)
		c.Deliver(t, c.Start(t))
		for _, want := range []job.State{job.Queued, job.Refused} {
			h.Connect(t, "one").WantNoOffer(t) // Connecting anew earns the run no more time.
			time.Sleep(6 * time.Second)
			if got := h.Record(t, id).State; got != want {
				t.Fatalf("the run is %s, not %s", got, want)
			}
		}
		if reason := h.Record(t, id).Outcome.Error; !strings.Contains(reason, "--new-baseline one") {
			t.Errorf("the reason is %q", reason)
		}
	})
}

func TestTakeoverWithdrawsOffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		c := h.Permissive(t, "one")
		before := h.Queue(t, "")
		<-c.Offers
		unconfined := h.QueueAt(t, unconfinedOnOne, job.NoWait)
		<-c.Offers
		time.Sleep(time.Second)
		after := h.Queue(t, "")
		c.WantNoOffer(t)
		check(t, c.Call(wire.New(wire.OpStart, unconfined, wire.Start{Claim: "mine"})))
		if _, readable := h.Assigned("one", before); readable {
			t.Error("the machine can still read the job's files")
		}
		if c.Call(wire.New(wire.OpStart, before, wire.Start{Claim: "mine"})) == nil {
			t.Error("the machine could start the job")
		}
		other := h.Permissive(t, "two")
		if other.Start(t) != before || other.Start(t) != after {
			t.Error("the jobs did not go to the other machine in order")
		}
	})
}

func TestHostPicksNoMachineThatWasTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		c := h.Permissive(t, "one")
		needs := []job.Need{{Workspace: "empty"}, {Workspace: "used"}, {Workspace: "taker", Unconfined: true}}
		for _, need := range needs {
			place, err := choose(t, h, need)
			check(t, err)
			if need.Workspace != "empty" {
				h.QueueAt(t, place, job.NoWait)
				c.Deliver(t, c.Start(t))
			}
		}
		elsewhere := []job.Need{{Unconfined: true}, {Workspace: "new"}, {Workspace: "empty"}}
		for _, need := range append(elsewhere, job.Need{Workspace: "used"}) {
			if place, err := choose(t, h, need); err == nil || !strings.Contains(err.Error(), "add --on one") {
				t.Errorf("%+v: %+v, %v", need, place, err)
			}
		}
		h.Permissive(t, "two")
		want := func(machine string, needs ...job.Need) {
			for _, need := range needs {
				if place, err := choose(t, h, need); place.Machine != machine {
					t.Errorf("%+v: %+v, %v", need, place, err)
				}
			}
		}
		want("two", elsewhere...)
		want("one", job.Need{Workspace: "used", On: "one"}, job.Need{Workspace: "taker"})
	})
}

func TestLostRunIsNoTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		h.Queue(t, "")
		h.Connect(t, "one").Start(t)
		c := h.Connect(t, "one") // Back without the run.
		synctest.Wait()
		if id := h.Queue(t, ""); c.Start(t) != id {
			t.Error("it got another job")
		}
	})
}
