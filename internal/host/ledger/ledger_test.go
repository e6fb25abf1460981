package ledger

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/storage"
)

func TestLedger(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a?b #c%d.db")
	l, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range []string{"ab1", "ab2", "aa"} {
		err = errors.Join(err, l.Runs.Add(job.Run{ID: id, State: job.Queued}, []byte("bundle")))
	}
	for _, stored := range []int64{5, 7, 7} {
		err = errors.Join(err, l.Runs.Update(job.Run{ID: "ab1", State: job.Lost, Machine: "m", StoredBytes: stored}))
	}
	used, _ := l.Runs.Usage("m")
	if unfinished, _ := l.Runs.Unfinished(); err != nil || used != 7 || len(unfinished) != 2 {
		t.Errorf("%v; %d bytes used; unfinished: %v", err, used, unfinished)
	}
	for name, want := range map[string]string{
		"last": "aa<nil>", "AB2": "ab2<nil>", "ab": "fits both", "a%": "no run", "": "no run",
	} {
		if run, err := l.Runs.Find(name); !strings.Contains(fmt.Sprint(run.ID, err), want) {
			t.Errorf("%q: %q, %v", name, run.ID, err)
		}
	}
	_, _ = l.db.Exec("PRAGMA user_version = 99")
	l.Close()
	if _, err := Open(path); !errors.As(err, new(*storage.VersionError)) {
		t.Errorf("a newer ledger: %v", err)
	}
}
