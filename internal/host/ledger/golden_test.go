package ledger

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"playpen/internal/protocol/job"
)

func openAt(t *testing.T, path string) *Ledger {
	l, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestEarlierRecordsShowWhichMachinesWereTakenOver(t *testing.T) {
	path, began := filepath.Join(t.TempDir(), "ledger"), time.Now()
	reset := job.Reset{To: "golden", At: began.Add(-time.Hour).UTC()}
	l := openAt(t, path)
	_, err := l.db.Exec(`DROP TABLE built_images; DROP TABLE forgotten_runs; DROP VIEW machine_keys; DROP TABLE roles;
		DROP TABLE owners; DROP TABLE earlier_owners; DROP TABLE hardware; DROP TABLE restores;
		DROP TABLE upgrades; DROP TABLE sightings; DROP TABLE recipes; DROP TABLE tags;
		DROP TRIGGER tag_new_run; DROP TRIGGER tag_changed_run; DROP TRIGGER untag_run;		 PRAGMA user_version = 3`)
	for _, run := range []job.Run{
		{Machine: "unconfined", Unconfined: true},
		{Machine: "lost", State: job.Lost},
		{Machine: "both", State: job.Lost, Reset: reset},
		{Machine: "both", Unconfined: true, Reset: reset},
		{Machine: "lost since its reset", Unconfined: true},
		{Machine: "lost since its reset", State: job.Lost, Reset: reset},
		{Machine: "clean", Unconfined: true},
	} {
		run.ID, run.Started = job.NewID(), began
		histories := History{Machine: run.Machine, Dirty: run.Machine != "clean", ResetAt: run.Reset.At}
		err = errors.Join(err, l.Runs.Add(run, []byte("bundle"), histories))
	}
	err = errors.Join(err, l.Save(History{Machine: "its runs are forgotten", Dirty: true}))
	histories, readErr := openAt(t, path).Histories()
	if err := errors.Join(err, readErr); err != nil || len(histories) != 6 {
		t.Fatal(histories, err)
	}
	want := map[string]time.Time{"unconfined": began, "both": began, "its runs are forgotten": time.Unix(0, 0)}
	for name, w := range histories {
		if !w.TakenOver.Equal(want[name]) {
			t.Errorf("%s: taken over at %v", name, w.TakenOver)
		}
	}
}

func TestOnlyTheLatestForgottenRunsKeepTheirStart(t *testing.T) {
	l, began := openAt(t, filepath.Join(t.TempDir(), "ledger")), time.Now()
	runs := []job.Run{{Machine: "other"}}
	for range keptStarts {
		runs = append(runs, job.Run{Machine: "busy"})
	}
	runs = append(runs, job.Run{Machine: "busy", Keyboard: true})
	var ids []string
	var err error
	for i, run := range runs {
		run.ID, run.State, run.Started = fmt.Sprint(i), job.Succeeded, began.Add(time.Duration(i)*time.Second)
		ids, err = append(ids, run.ID), errors.Join(err, l.Runs.Add(run, []byte("bundle")))
	}
	if err := errors.Join(err, l.Apply(Change{Forget: ids})); err != nil {
		t.Fatal(err)
	}
	for i, kept := range []bool{true, false, true} {
		started, err := l.Runs.StartOf(ids[i])
		if kept != started.Equal(began.Add(time.Duration(i)*time.Second)) || kept == errors.Is(err, ErrNotFound) {
			t.Errorf("run %d: %v, %v", i, started, err)
		}
	}
}
