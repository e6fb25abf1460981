package host

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

var emptyReport = wire.Report{Outcome: job.Exited(0, ""), Logs: job.Logs{storage.RefOf(nil), storage.RefOf(nil)}}

func state(t testing.TB, h *Host, id string) job.Run {
	run, err := h.Ledger.Run(id)
	check(t, err)
	return run
}

func TestMachineThatStallsLosesTheRun(t *testing.T) {
	for stage, says := range []string{"took too long to fetch", "did not finish the run in time", "did not finish the run in time"} {
		synctest.Test(t, func(t *testing.T) {
			h := newHost(t)
			c, id := connect(t, h, "one"), submit(t, h, "")
			steps := []wire.Message{wire.New(wire.OpPing, "", nil), wire.New(wire.OpStart, id, wire.Start{Claim: "mine"}), wire.New(wire.OpReport, id, emptyReport)}
			for began := time.Now(); !state(t, h, id).State.Final(); time.Sleep(30 * time.Second) {
				if time.Since(began) > time.Hour {
					t.Fatalf("stage %d has no end", stage)
				}
				for _, m := range steps[:stage+1] { // Saying it all again earns no time.
					if m.Op == wire.OpStart && state(t, h, id).State != job.Queued {
						m.Op = wire.OpAttach
					}
					_ = c.call(m)
				}
			}
			if run := state(t, h, id); !strings.Contains(run.Outcome.Error, says) {
				t.Errorf("stage %d ends as %+v", stage, run.Outcome)
			}
		})
	}
}

func TestLossThatCouldNotBeStoredIsStoredSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		id := submit(t, h, "")
		connect(t, h, "one").start(t)
		obstacle := filepath.Join(string(h.Share), "runs")
		check(t, os.WriteFile(obstacle, nil, 0o600))
		connect(t, h, "one") // Back without the run.
		time.Sleep(2 * retryDelay)
		before := state(t, h, id).State
		check(t, os.Remove(obstacle))
		time.Sleep(2 * retryDelay)
		if run := state(t, h, id); before != job.Running || !strings.Contains(run.Outcome.Error, "restarted during the run") {
			t.Errorf("it was %s, and is %s: %s", before, run.State, run.Outcome.Error)
		}
	})
}

func TestShortLogIsKeptWhileTheRestIsAskedFor(t *testing.T) {
	h := newHost(t)
	id, c := submit(t, h, ""), connect(t, h, "one")
	c.start(t)
	log, report := wire.New(wire.OpLog, id, wire.Log{}), emptyReport
	log.Data, report.Logs[job.Stdout] = []byte("seen"), storage.RefOf([]byte("seen, and more"))
	check(t, c.call(log))
	check(t, c.call(wire.New(wire.OpReport, id, report)))
	if err := c.call(wire.New(wire.OpFinish, id, nil)); err == nil || wire.IsFinal(err) {
		t.Fatalf("finishing with a short log: %v", err)
	}
	connect(t, h, "one") // Back without the run.
	run, err := h.Follow(t.Context(), id, job.Offsets{}, true, func(job.Update) error { return nil })
	if err != nil || run.Logs[job.Stdout] != storage.RefOf(log.Data) {
		t.Errorf("%d bytes were kept: %v", run.Logs[job.Stdout].Size, err)
	}
}

func TestMachineGetsTheOldestRunThatItMayTake(t *testing.T) {
	h := newHost(t)
	var ids []string
	for _, on := range []string{"two", "", "one", "", job.LocalMachine, "one", "one"} {
		ids = append(ids, submit(t, h, on))
	}
	check(t, h.Cancel(ids[5]))
	<-connect(t, h, "one").offers // An offer that is taken back keeps its place.
	c := connect(t, h, "one")
	for _, i := range []int{1, 2, 3, 6} {
		if id := c.start(t); id != ids[i] {
			t.Fatalf("got %s, want number %d of %v", id, i, ids)
		}
		check(t, c.call(wire.New(wire.OpReport, ids[i], emptyReport)))
		check(t, c.call(wire.New(wire.OpFinish, ids[i], nil)))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.queue.length() != 2 || len(h.active) != 0 {
		t.Errorf("%d runs are queued and %d active", h.queue.length(), len(h.active))
	}
}

// An input is messages, one a line, in which MINE and THEIRS stand for the IDs of two runs.
func FuzzControl(f *testing.F) {
	const start, finish = `{"op":"start","run":"MINE","body":{"claim":"mine"}}` + "\n", `{"op":"finish","run":"MINE"}`
	report, _ := json.Marshal(wire.New(wire.OpReport, "MINE", emptyReport))
	f.Add(start + string(report) + "\n" + finish)
	f.Add(start + `{"op":"log","run":"MINE","body":{"stream":1,"offset":0}}` + "\n" + `{"op":"declare","run":"MINE","body":{"outputs":[{"name":"Li4vYQ=="}],"skipped":[{}]}}` +
		"\n" + string(report) + "\n" + `{"op":"grant","run":"MINE","body":{"from":-1}}`)
	f.Add(strings.ReplaceAll(start+string(report)+"\n"+finish, "MINE", "THEIRS"))
	f.Add(`{"op":"progress","run":"MINE","body":{}}` + "\n" + `{"op":"refuse","run":"MINE","body":{"reason":"\u001b","workspace_gone":true}}`)
	f.Add(`{"op":"own","body":{"claim":"c","script":"../s@sha256:0","args":[""]}}` + "\n" + `{"op":"attach","run":"THEIRS","body":{"claim":"mine"}}`)
	h := newHost(f)
	h.LostAfter = time.Hour
	theirs := submit(f, h, "two")
	connect(f, h, "two").start(f)
	before := state(f, h, theirs)
	f.Fuzz(func(t *testing.T, input string) {
		c, mine := connect(t, h, "one"), submit(t, h, "one")
		for id := ""; id != mine; {
			id = <-c.offers
		}
		for line := range strings.Lines(strings.NewReplacer("MINE", mine, "THEIRS", theirs).Replace(input)) {
			if m := (wire.Message{Data: []byte("data")}); json.Unmarshal([]byte(line), &m) == nil {
				_ = c.call(m)
			}
		}
		_ = h.Cancel(mine)
		connect(t, h, "one") // Back without the run.
		run, err := h.Follow(t.Context(), mine, job.Offsets{}, true, func(job.Update) error { return nil })
		if err != nil || run.StoredBytes < 0 || strings.ContainsAny(run.Outcome.Error, "\x1b\n\a") {
			t.Errorf("its own run is %+v, %v", run, err)
		}
		if after := state(t, h, theirs); !reflect.DeepEqual(after, before) {
			t.Errorf("the other machine's run is now %+v", after)
		}
	})
}
