package scheduler_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/test/hostrig"
)

var check = hostrig.Check

// retryDelay is how soon the host tries again when its disk has failed it.
const retryDelay = 5 * time.Second

func TestMachineThatStallsLosesTheRun(t *testing.T) {
	const unfinished = "did not finish the run in time"
	for stage, says := range []string{"took too long to fetch", unfinished, unfinished} {
		synctest.Test(t, func(t *testing.T) {
			h := hostrig.New(t)
			c, id := h.Connect(t, "one"), h.Queue(t, "")
			steps := []wire.Message{
				wire.New(wire.OpPing, "", nil),
				wire.New(wire.OpStart, id, wire.Start{Claim: "mine"}),
				wire.New(wire.OpReport, id, hostrig.EmptyReport),
			}
			for began := time.Now(); !h.Record(t, id).State.Final(); time.Sleep(30 * time.Second) {
				if time.Since(began) > time.Hour {
					t.Fatalf("stage %d has no end", stage)
				}
				for _, m := range steps[:stage+1] { // Saying it all again earns no time.
					if m.Op == wire.OpStart && h.Record(t, id).State != job.Queued {
						m.Op = wire.OpAttach
					}
					_ = c.Call(m)
				}
			}
			if run := h.Record(t, id); !strings.Contains(run.Outcome.Error, says) {
				t.Errorf("stage %d ends as %+v", stage, run.Outcome)
			}
		})
	}
}

func TestLossThatCouldNotBeStoredIsStoredSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hostrig.New(t)
		id := h.Queue(t, "")
		h.Connect(t, "one").Start(t)
		obstacle := filepath.Join(string(h.Share), "runs")
		check(t, os.WriteFile(obstacle, nil, 0o600))
		h.Connect(t, "one") // Back without the run.
		time.Sleep(2 * retryDelay)
		before := h.Record(t, id).State
		check(t, os.Remove(obstacle))
		time.Sleep(2 * retryDelay)
		run := h.Record(t, id)
		if before != job.Running || !strings.Contains(run.Outcome.Error, "restarted during the run") {
			t.Errorf("it was %s, and is %s: %s", before, run.State, run.Outcome.Error)
		}
	})
}

func TestMachineGetsTheOldestRunThatItMayTake(t *testing.T) {
	h := hostrig.New(t)
	var ids []string
	for _, on := range []string{"two", "", "one", "", job.LocalMachine, "one", "one"} {
		ids = append(ids, h.Queue(t, on))
	}
	check(t, h.Cancel(ids[5]))
	<-h.Connect(t, "one").Offers // An offer that is taken back keeps its place.
	c := h.Connect(t, "one")
	for _, i := range []int{1, 2, 3, 6} {
		if id := c.Start(t); id != ids[i] {
			t.Fatalf("got %s, want number %d of %v", id, i, ids)
		}
		check(t, c.Call(wire.New(wire.OpReport, ids[i], hostrig.EmptyReport)))
		check(t, c.Call(wire.New(wire.OpFinish, ids[i], nil)))
	}
	if got := h.Connected()["one"]; got != job.Idle {
		t.Errorf("the machine is %s", got)
	}
	if h.Connect(t, "two").Start(t) != ids[0] || h.Connect(t, job.LocalMachine).Start(t) != ids[4] {
		t.Error("the runs for other machines did not stay in the queue")
	}
}

// An input is messages, one a line, in which MINE and THEIRS stand for the IDs of two runs.
func FuzzControl(f *testing.F) {
	const start = `{"op":"start","run":"MINE","body":{"claim":"mine"}}` + "\n"
	const finish = `{"op":"finish","run":"MINE"}`
	report, _ := json.Marshal(wire.New(wire.OpReport, "MINE", hostrig.EmptyReport))
	f.Add(start + string(report) + "\n" + finish)
	f.Add(start + `{"op":"log","run":"MINE","body":{"stream":1,"offset":0}}` + "\n" +
		`{"op":"declare","run":"MINE","body":{"outputs":[{"name":"Li4vYQ=="}],"skipped":[{}]}}` +
		"\n" + string(report) + "\n" + `{"op":"grant","run":"MINE","body":{"from":-1}}`)
	f.Add(strings.ReplaceAll(start+string(report)+"\n"+finish, "MINE", "THEIRS"))
	f.Add(`{"op":"progress","run":"MINE","body":{}}` + "\n" +
		`{"op":"refuse","run":"MINE","body":{"reason":"\u001b","workspace_gone":true}}`)
	f.Add(`{"op":"own","body":{"claim":"c","script":"../s@sha256:0","args":[""]}}` + "\n" +
		`{"op":"attach","run":"THEIRS","body":{"claim":"mine"}}`)
	h := hostrig.New(f, func(o *scheduler.Options) { o.LostAfter = time.Hour })
	theirs := h.Queue(f, "two")
	h.Connect(f, "two").Start(f)
	before := h.Record(f, theirs)
	f.Fuzz(func(t *testing.T, input string) {
		c, mine := h.Connect(t, "one"), h.Queue(t, "one")
		for id := ""; id != mine; {
			id = <-c.Offers
		}
		for line := range strings.Lines(strings.NewReplacer("MINE", mine, "THEIRS", theirs).Replace(input)) {
			if m := (wire.Message{Data: []byte("data")}); json.Unmarshal([]byte(line), &m) == nil {
				_ = c.Call(m)
			}
		}
		_ = h.Cancel(mine)
		h.Connect(t, "one") // Back without the run.
		run, err := h.Follow(t.Context(), mine, job.Offsets{}, true, func(job.Update) error { return nil })
		if err != nil || run.StoredBytes < 0 || strings.ContainsAny(run.Outcome.Error, "\x1b\n\a") {
			t.Errorf("its own run is %+v, %v", run, err)
		}
		if after := h.Record(t, theirs); !reflect.DeepEqual(after, before) {
			t.Errorf("the other machine's run is now %+v", after)
		}
	})
}
