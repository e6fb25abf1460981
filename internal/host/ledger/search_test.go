package ledger

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"playpen/internal/protocol/job"
)

func TestSearchFindsWhatAScanWould(t *testing.T) {
	l, began := openAt(t, filepath.Join(t.TempDir(), "ledger")), time.Now()
	var runs []job.Run // The newest first.
	var err error
	for i := range 90 {
		run := job.Run{ID: fmt.Sprintf("%016x", i), State: job.Queued, Submitted: began.Add(time.Duration(i) * time.Minute)}
		run.Labels, run.Title = job.Labels{"third": fmt.Sprint(i % 3)}, []string{"Plot", "Plot Été&"}[i%7/6]
		if i%2 == 0 {
			run.On, run.Workspace = "One", job.Workspace{Name: "Notes", ID: fmt.Sprint(i % 4)}
		}
		err = errors.Join(err, l.Runs.Add(run, []byte("bundle")))
		if i%5 > 0 {
			run.State, run.Machine = []job.State{job.Failed, job.Succeeded}[i%3%2], []string{"One", "two"}[i%2]
			err = errors.Join(err, l.Runs.Update(run))
		}
		if i%11 == 1 && run.State.Final() {
			err = errors.Join(err, l.Apply(Change{Forget: []string{run.ID}}))
		} else {
			runs = slices.Insert(runs, 0, run)
		}
	}
	orphans, countErr := first(all(l, column[int], "SELECT count(*) FROM tags WHERE seq NOT IN (SELECT seq FROM runs)"))
	if err := errors.Join(err, countErr); err != nil || orphans > 0 {
		t.Fatal(err, orphans)
	}
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		pick := func(values ...string) string { return rapid.SampledFrom(append(values, "", "")).Draw(t, "") }
		f := Filter{
			State: job.State(pick("queued", "failed")), Machines: strings.Fields(pick("one", "ONE two")),
			Workspace: pick("notes"), WorkspaceID: pick("2"), Words: strings.Fields(pick("plot", "pLOT été&", "submitted")),
			Since: began.Add(time.Duration(rapid.IntRange(-9, 99).Draw(t, "")) * time.Minute),
			Limit: rapid.IntRange(0, 9).Draw(t, ""),
		}
		if third := pick("1"); third != "" {
			f.Labels = job.Labels{"third": third}
		}
		var want, got []string
		for _, run := range runs {
			isOn := func(name string) bool { return strings.EqualFold(name, run.Machine) || strings.EqualFold(name, run.On) }
			matches := (f.State == "" || f.State == run.State) &&
				(len(f.Machines) == 0 || slices.ContainsFunc(f.Machines, isOn)) &&
				(f.Workspace == "" || run.Workspace.IsSet()) && (f.WorkspaceID == "" || run.Workspace.ID == "2") &&
				(f.Labels == nil || run.Labels["third"] == "1") && !run.Submitted.Before(f.Since)
			matches = matches && !slices.Contains(f.Words, "submitted") && (len(f.Words) < 2 || run.Title != "Plot")
			if matches && (f.Limit == 0 || len(want) < f.Limit) {
				want = append(want, run.ID)
			}
		}
		found, err := l.Runs.Search(f)
		for _, run := range found {
			got = append(got, run.ID)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v and %v, want %v", got, err, want)
		}
	})
}
