package delivery_test

import (
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/test/hostrig"
)

// wholeReport declares one output in one piece, and has data go with it.
func wholeReport(id, output, piece, data string) wire.Message {
	report := hostrig.EmptyReport
	report.Whole = true
	report.Outputs = []wire.File{{Name: []byte("out"), Content: storage.RefOf([]byte(output))}}
	report.Pieces = []wire.Piece{{Ref: storage.RefOf([]byte(piece))}}
	m := wire.New(wire.OpReport, id, report)
	m.Data = []byte(data)
	return m
}

func TestAWholeReportEndsItsRunAndIsCharged(t *testing.T) {
	h := hostrig.New(t)
	id, c := h.Queue(t, ""), h.Connect(t, "one")
	c.Start(t)
	check(t, c.Call(wholeReport(id, "small", "small", "small")))

	run := h.Record(t, id)
	used, err := h.Ledger.Runs.Usage("one")
	if err != nil || run.State != job.Succeeded || used != run.Results.Size+5 {
		t.Errorf("the run is %s, and is charged %d bytes (%v)", run.State, used, err)
	}
	objects, _ := h.Bucket.Objects(id)
	_, err = storage.ReadAll(t.Context(), objects, storage.RefOf([]byte("small")), 5)
	check(t, err)
}

func TestAWholeReportMustHoldWhatItDeclares(t *testing.T) {
	large := strings.Repeat("x", wire.MaxWholeReport+1)
	for name, c := range map[string]struct{ output, piece, data string }{
		"short": {"small", "small", "sma"}, "long": {"small", "small", "smaller"}, "too large": {large, large, large},
		"another piece": {"small", "other", "small"}, "another output": {"other", "small", "small"},
	} {
		h := hostrig.New(t)
		id, machine := h.Queue(t, ""), h.Connect(t, "one")
		machine.Start(t)
		if err := machine.Call(wholeReport(id, c.output, c.piece, c.data)); !wire.IsFinal(err) {
			t.Fatalf("%s: the answer is %v", name, err)
		}
		run, err := h.Follow(t.Context(), id, job.Offsets{}, true, func(job.Update) error { return nil })
		if err != nil || run.State != job.Lost || run.Results.Size != 0 {
			t.Errorf("%s: the run is %s, with results of %d bytes (%v)", name, run.State, run.Results.Size, err)
		}
	}
}
