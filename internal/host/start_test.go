package host

import (
	"testing"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

func TestLostRunThatNeverBeganFreesItsSlot(t *testing.T) {
	h := newHost(t)
	id, c := submit(t, h, ""), connect(t, h, "one")
	c.start(t)
	h.mu.Lock()
	h.lose(h.runs[id], false, "silent")
	h.mu.Unlock()
	for began := time.Now(); state(t, h, id).State != job.Lost && time.Since(began) < time.Minute; {
		time.Sleep(time.Millisecond)
	}
	c = connect(t, h, "one", id)
	if err := c.call(wire.New(wire.OpStart, id, wire.Start{Claim: "mine"})); !wire.IsFinal(err) {
		t.Fatalf("asking again gave %v", err)
	}
	if got := h.Connected()["one"]; got != job.Idle {
		t.Errorf("the machine is %s", got)
	}
}
