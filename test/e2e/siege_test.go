//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
)

const (
	hostMemory = 256 << 20
	// perKey is how many connections one key may have.
	perKey = 16
)

// A siege is one machine's attack, with its valid key. What it opens stays open until its test ends.
type siege struct {
	*rig
	evil *machine
	host *process
}

// The last leaves the machine no budget for any other.
var sieges = []struct {
	name   string
	attack func(*siege)
}{
	{"connections without end", (*siege).connect},
	{"handshakes without end", (*siege).crowd},
	{"sessions that it floods", (*siege).floodSessions},
	{"a flood of single bytes", (*siege).drip},
	{"reads whose answers it never takes", (*siege).stallReads},
	{"handles without end", (*siege).openHandles},
	{"calls whose answers it never takes", (*siege).floodCalls},
	{"bloated messages", (*siege).bloat},
	{"a log without end", (*siege).floodLog},
	{"lines for the host's log", (*siege).complain},
	{"long and awful names", (*siege).declareAwfully},
	{"answers for another machine", (*siege).impersonate},
	{"runs of its own", (*siege).spend},
}

// One host takes all attacks in turn, and serves another machine in the midst of each.
func TestHostOutlastsASiege(t *testing.T) {
	t.Parallel()
	r, host := served(t, `machine_budget = "200M"`)
	r.join("good").start()
	r.join("evil")
	for i := range 2000 {
		r.write(fmt.Sprint("sample/many/", i), "")
	}
	r.publishSample()
	for _, c := range sieges {
		t.Run(c.name, func(t *testing.T) {
			own := *r
			own.t = t
			c.attack(&siege{rig: &own, evil: own.machine("evil"), host: host})
			own.sh("cat in > out", "--on", "good", "--file", own.write("in", c.name)).exits(0)
			peak := peakMemory(t, host)
			if t.Logf("the host's peak is %d MiB", peak>>20); peak >= hostMemory || own.read("playpen-out/last/out") != c.name {
				t.Error("the host took too much memory, or lost an output")
			}
		})
	}
}

// settle waits until a flood has stopped getting through.
func (s *siege) settle(sent *atomic.Int64) {
	eventually(s.t, "the flood is held back", func() bool {
		before := sent.Load()
		time.Sleep(300 * time.Millisecond)
		return sent.Load() == before
	})
}

// beside opens a control channel that takes no offers.
func (s *siege) beside() *puppet {
	link := must(uplink.Dial(s.t.Context(), s.evil.identity()))(s.t)
	return &puppet{t: s.t, Control: must(link.Control(wire.Hello{}, func(*uplink.Control, wire.Message) {}))(s.t)}
}

// own starts a run from the keyboard.
func (p *puppet) own() error {
	var resume wire.Resume
	err := p.call(wire.OpOwn, wire.Own{Claim: "mine", Script: "sample"}, &resume)
	p.run = resume.Run
	return err
}

// spoil ends a run with a message that is out of turn.
func (p *puppet) spoil(id string) {
	p.run = id
	eventually(p.t, "the run is over", func() bool {
		var resume wire.Resume
		if p.call(wire.OpAttach, wire.Start{Claim: "mine"}, &resume) == nil && !resume.Done {
			_ = p.call(wire.OpFinish, nil, nil)
		}
		return resume.Done
	})
}

func (s *siege) refused(err error, says string) {
	s.t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		s.t.Errorf("the answer is %.300v, want %q", err, says)
	}
}
