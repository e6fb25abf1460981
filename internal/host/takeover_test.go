package host

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

var unconfinedOnOne = job.Place{Machine: "one", Unconfined: true}

// permissive connects a machine that permits unconfined jobs.
func permissive(t *testing.T, h *Host, machine string) *caller {
	c := connectWith(t, h, machine, wire.Hello{Slots: 4, Unconfined: true})
	synctest.Wait()
	return c
}

func takeOver(t *testing.T, h *Host, c *caller, place job.Place) {
	submitAt(t, h, place, job.NoWait)
	c.deliver(t, c.start(t))
}

func (c *caller) wantNoOffer(t *testing.T) {
	t.Helper()
	if synctest.Wait(); len(c.offers) > 0 {
		t.Fatalf("it was offered %s", <-c.offers)
	}
}

func accept(t *testing.T, h *Host, machine string) {
	time.Sleep(time.Second)
	plans, err := h.Ledger.PlansFor(machine)
	check(t, err)
	plan, err := h.Ledger.Accept(plans[0], time.Now())
	check(t, err)
	check(t, h.Ledger.Save(plan))
	check(t, h.Prune())
}

func noteOf(t *testing.T, h *Host, id string) (note string) {
	_, err := h.Follow(t.Context(), id, job.Offsets{}, false, func(u job.Update) error {
		note = u.Note
		return nil
	})
	check(t, err)
	return note
}

func choose(t *testing.T, h *Host, need job.Need) (job.Place, error) {
	return h.Place(t.Context(), need, func(string) error { return nil })
}

func TestTakenOverMachineGetsOnlyJobsThatNameIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		c := permissive(t, h, "one")
		takeOver(t, h, c, unconfinedOnOne)
		waiting := []string{submit(t, h, "")}
		time.Sleep(time.Second)
		waiting = append(waiting, submitAt(t, h, job.Place{Machine: "one", Picked: true}, job.NoWait))
		c.wantNoOffer(t)
		for _, id := range waiting {
			if note := noteOf(t, h, id); !strings.Contains(note, "one has run an unconfined job") {
				t.Errorf("the note is %q", note)
			}
		}
		submit(t, h, "one")
		c.deliver(t, c.start(t))

		accept(t, h, "one")
		for _, id := range waiting {
			if got := c.start(t); got != id {
				t.Errorf("it got %s, not %s", got, id)
			}
		}
		takeOver(t, h, c, unconfinedOnOne) // The owner's word does not cover this one.
		check(t, h.Prune())
		submit(t, h, "")
		c.wantNoOffer(t)
	})
}

func TestTakeoverStartsTheWaitOfQueuedRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		c := connect(t, h, "one")
		submitAt(t, h, unconfinedOnOne, job.NoWait)
		id := submitAt(t, h, job.Place{}, 10*time.Second)
		time.Sleep(20 * time.Second)
		c.deliver(t, c.start(t))
		for _, want := range []job.State{job.Queued, job.Refused} {
			connect(t, h, "one").wantNoOffer(t) // Connecting anew earns the run no more time.
			time.Sleep(6 * time.Second)
			if got := state(t, h, id).State; got != want {
				t.Fatalf("the run is %s, not %s", got, want)
			}
		}
		if reason := state(t, h, id).Outcome.Error; !strings.Contains(reason, "--new-baseline one") {
			t.Errorf("the reason is %q", reason)
		}
	})
}

func TestTakeoverWithdrawsOffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		c := permissive(t, h, "one")
		before := submit(t, h, "")
		<-c.offers
		unconfined := submitAt(t, h, unconfinedOnOne, job.NoWait)
		<-c.offers
		time.Sleep(time.Second)
		after := submit(t, h, "")
		c.wantNoOffer(t)
		check(t, c.call(wire.New(wire.OpStart, unconfined, wire.Start{Claim: "mine"})))
		if _, readable := h.Assigned("one", before); readable {
			t.Error("the machine can still read the job's files")
		}
		if c.call(wire.New(wire.OpStart, before, wire.Start{Claim: "mine"})) == nil {
			t.Error("the machine could start the job")
		}
		other := permissive(t, h, "two")
		if other.start(t) != before || other.start(t) != after {
			t.Error("the jobs did not go to the other machine in order")
		}
	})
}

func TestHostPicksNoMachineThatWasTakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		c := permissive(t, h, "one")
		for _, need := range []job.Need{{Workspace: "empty"}, {Workspace: "used"}, {Workspace: "taker", Unconfined: true}} {
			place, err := choose(t, h, need)
			check(t, err)
			if need.Workspace != "empty" {
				submitAt(t, h, place, job.NoWait)
				c.deliver(t, c.start(t))
			}
		}
		elsewhere := []job.Need{{Unconfined: true}, {Workspace: "new"}, {Workspace: "empty"}}
		for _, need := range append(elsewhere, job.Need{Workspace: "used"}) {
			if place, err := choose(t, h, need); err == nil || !strings.Contains(err.Error(), "add --on one") {
				t.Errorf("%+v: %+v, %v", need, place, err)
			}
		}
		permissive(t, h, "two")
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
		h := newHost(t)
		submit(t, h, "")
		connect(t, h, "one").start(t)
		c := connect(t, h, "one") // Back without the run.
		synctest.Wait()
		if id := submit(t, h, ""); c.start(t) != id {
			t.Error("it got another job")
		}
	})
}
