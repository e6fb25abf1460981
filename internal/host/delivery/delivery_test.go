package delivery

import (
	"errors"
	"testing"

	"playpen/internal/protocol/job"
)

func TestMoreOfALogDoesNotTakeANoteBack(t *testing.T) {
	all := &Deliveries{Spool: t.TempDir()}
	recovered := all.Recover(nil)
	run := job.Run{ID: job.NewID(), State: job.Running}
	d := all.Open(run)
	defer d.Close()
	d.Publish(Status{Run: run, Note: "the bucket is full"})
	if err := errors.Join(recovered, d.logs[job.Stdout].append(0, []byte("out"))); err != nil {
		t.Fatal(err)
	}

	var last job.Update
	_, err := d.Follow(t.Context(), job.Offsets{}, false, func(u job.Update) error {
		last = u
		return nil
	})
	if err != nil || string(last.Data) != "out" || last.Note != "the bucket is full" {
		t.Errorf("the last update is %+v (%v)", last, err)
	}
}

func TestFollowerThatReturnsHearsThatNothingIsWrong(t *testing.T) {
	all := &Deliveries{Spool: t.TempDir()}
	recovered := all.Recover(nil)
	d := all.Open(job.Run{ID: job.NewID(), State: job.Running})
	defer d.Close()

	note := "playpen-serve has stopped"
	_, err := d.Follow(t.Context(), job.Offsets{}, false, func(u job.Update) error {
		note = u.Note
		return nil
	})
	if err := errors.Join(recovered, err); err != nil || note != "" {
		t.Errorf("the note is still %q (%v)", note, err)
	}
}
