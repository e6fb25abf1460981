package gc

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/cli/unixsocket"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/test/hosttest"
)

// hostWithRuns has a queued run, one that has just ended, and more old ones than fit in one batch.
func hostWithRuns(t *testing.T) (*client.Client, *ledger.Ledger) {
	c := hosttest.New(t)
	l, err := c.Ledger()
	check(t, err)
	runs := []job.Run{{State: job.Queued}, {State: job.Succeeded, Finished: time.Now()}}
	for range forgetBatch + 1 {
		runs = append(runs, job.Run{State: job.Succeeded, Finished: time.Unix(1, 0)})
	}
	for _, run := range runs {
		run.ID = job.NewID()
		check(t, l.Runs.Add(run, []byte("bundle")))
	}
	return c, l
}

func TestOnlyOldRunsAreRemoved(t *testing.T) {
	c, l := hostWithRuns(t)
	anHourAgo := time.Now().Add(-time.Hour)
	for _, step := range []struct {
		Options
		counted, left int
	}{
		{Options{}, 0, forgetBatch + 3},
		{Options{Before: anHourAgo, DryRun: true}, forgetBatch + 1, forgetBatch + 3},
		{Options{Before: anHourAgo}, forgetBatch + 1, 2},
	} {
		var stdout bytes.Buffer
		check(t, Collect(t.Context(), c, console.Printer{Stdout: &stdout, Stderr: io.Discard, AsJSON: true}, step.Options))
		var report struct{ Runs tally }
		check(t, json.Unmarshal(stdout.Bytes(), &report))
		if left, _ := l.Runs.Recent(0); report.Runs.Count != step.counted || len(left) != step.left {
			t.Errorf("%+v counted %d runs and left %d", step.Options, report.Runs.Count, len(left))
		}
	}
}

func TestNoResultIsDroppedIfTheServerTakesNoChange(t *testing.T) {
	c, _ := hostWithRuns(t)
	l, err := unixsocket.Listen(c.Home.Socket())
	check(t, err)
	defer l.Close()
	go func() {
		for stream, err := l.Accept(); err == nil; stream, err = l.Accept() {
			conn := wire.NewConn(stream)
			m, _ := conn.Receive()
			_ = conn.Send(m.Reply(nil, refusal.OtherVersion.With(nil)))
			conn.Close()
		}
	}()
	var stdout strings.Builder
	err = Collect(t.Context(), c, console.Printer{Stdout: &stdout, Stderr: io.Discard}, Options{Before: time.Now()})
	if !refusal.Is(err, refusal.OtherVersion) || stdout.String() != "nothing to remove\n" {
		t.Errorf("%q, %v", &stdout, err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
