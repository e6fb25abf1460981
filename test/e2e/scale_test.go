//go:build linux && integration

package e2e

import (
	"database/sql"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
)

var (
	scaleRunners = flag.Int("runners", 3, "how many runners TestScaleOfFleet starts")
	scaleRuns    = flag.Int("runs", 30, "how many runs they get")
	scaleHistory = flag.Int("history", 2000, "how many runs TestScaleOfLedger compares with 1,000")
	scaleTimed   = flag.Bool("timed", false, "fail if those make a command twice as slow")
)

func (r *rig) ledger() *ledger.Ledger {
	l := must(ledger.Open(r.home.Ledger()))(r.t)
	r.t.Cleanup(func() { l.Close() })
	return l
}

func TestScaleOfFleet(t *testing.T) {
	r, host := served(t)
	var fleet []*machine
	for i := range *scaleRunners {
		fleet = append(fleet, r.join(fmt.Sprint("m", i)).start())
	}
	began, book := time.Now(), r.ledger()
	// The rest are the first under new IDs, which spares a process for each.
	first := r.sh("echo ok; echo done > out", "--detach").line()
	signer := must(r.home.Keys().Signer(home.SigningKey))(t)
	model := must(signing.Verify[job.Job](must(book.Runs.Bundle(first))(t), signer.Public()))(t).Predicate()
	var g errgroup.Group
	g.SetLimit(16)
	for range *scaleRuns - 1 {
		g.Go(func() error {
			j := model
			j.ID = job.NewID()
			bundle, _, err := signer.Sign(j)
			for err == nil {
				err = socket.Client(r.home.Socket()).Submit(t.Context(), bundle, job.Submission{Wait: job.NoWait})
				if !strings.Contains(fmt.Sprint(err), "queued runs") {
					break
				}
				time.Sleep(time.Second)
				err = nil
			}
			return err
		})
	}
	check(t, g.Wait())
	waiting := must(book.Runs.Unfinished())(t)
	t.Logf("submitted in %s, when %d were unfinished", time.Since(began).Round(time.Millisecond), len(waiting))
	for _, run := range waiting {
		eventually(t, "run "+run.ID+" has ended", func() bool { return must(book.Runs.Get(run.ID))(t).State.Final() })
	}
	took, runs, used, starts := time.Since(began), must(book.Runs.Recent(0))(t), map[string]bool{}, 0
	for _, run := range runs {
		used[run.Machine] = true
		if run.State != job.Succeeded || run.Logs[job.Stdout] != storage.RefOf([]byte("ok\n")) || run.Results.Size == 0 {
			t.Fatalf("run %s is %s: %s", run.ID, run.State, run.Outcome.Error)
		}
	}
	for _, m := range fleet {
		starts += strings.Count(m.runner.stderr.String(), ": started")
	}
	if r.playpen("verify", "last").exits(0); len(runs) != *scaleRuns || starts != *scaleRuns {
		t.Errorf("%d runs were recorded and %d started", len(runs), starts)
	}
	t.Logf("%d runs on %d of %d runners in %s (%.0f a second), none lost; the host's peak was %d MiB",
		len(runs), len(used), len(fleet), took.Round(time.Millisecond), float64(len(runs))/took.Seconds(), peakMemory(t,
			host)>>20)
}

// withHistory returns a running host whose ledger has one real run, and copies of its rows.
func withHistory(t *testing.T, runs int) *rig {
	r, host := served(t)
	m := r.join("laptop").start()
	r.sh("echo ok; echo done > out", "--label", "task=all").exits(0)
	m.runner.stop()
	host.stop()
	db := must(sql.Open("sqlite", r.home.Ledger()))(t)
	must(db.Exec(`
		CREATE TEMP TABLE ids AS WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i+1 FROM n WHERE i < ?)
			SELECT lower(hex(randomblob(8))) AS new FROM n;
		INSERT INTO bundles SELECT new, bundle FROM ids, (SELECT bundle FROM bundles LIMIT 1);
		INSERT INTO runs (id, final, stored, record) SELECT new, final, stored, replace(record, id, new) FROM ids, (SELECT * FROM runs LIMIT 1)`, runs))(t)
	var count int
	if check(t, db.QueryRow("SELECT count(*) FROM runs").Scan(&count)); count != runs {
		t.Fatalf("the ledger has %d runs", count)
	}
	check(t, db.Close())
	r.serve()
	return r
}

func TestScaleOfLedger(t *testing.T) {
	rigs, rounds := []*rig{withHistory(t, 1000), withHistory(t, *scaleHistory)}, 1
	if *scaleTimed {
		rounds = 51
	}
	addresses := map[*rig]string{}
	for _, r := range rigs {
		r.write("s.sh", honest)
		addresses[r], _ = r.ui()
	}
	do := func(r *rig, work string) {
		query, isPage := strings.CutPrefix(work, "ui /")
		if !isPage {
			r.playpen(strings.Fields(work)...).exits(0)
			return
		}
		status, body := fetchPage(t, must(http.NewRequest("GET", addresses[r]+query, nil))(t))
		if status != http.StatusOK {
			t.Fatalf("%s gives %d: %s", work, status, body)
		}
	}
	const unindexed = "ui /?q=nowhere"
	for _, work := range []string{
		"runs", "runs --state succeeded --on laptop --label task=all",
		"runs --label task=none", "runs --state failed --since 1h",
		"ui /", unindexed, "run --detach s.sh",
	} {
		var times [2][]time.Duration
		for range rounds {
			for i, r := range rigs {
				began := time.Now()
				do(r, work)
				times[i] = append(times[i], time.Since(began))
			}
		}
		slices.Sort(times[0])
		slices.Sort(times[1])
		few, many := times[0][rounds/2], times[1][rounds/2]
		t.Logf("playpen %s: %s with 1000 runs and %s with %d: %.2f times as long (medians of %d)", work,
			few.Round(10*time.Microsecond), many.Round(10*time.Microsecond), *scaleHistory, float64(many)/float64(few), rounds)
		if *scaleTimed && many > 2*few && work != unindexed {
			t.Error("that is more than twice")
		}
	}
}
