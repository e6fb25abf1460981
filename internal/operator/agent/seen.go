package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/storage"
)

const (
	seenVersion = 1
	maxSeenSize = 256 << 20
)

// Seen holds the user's files that need not be sent to a workspace, or spoken of, again. Its keys are their paths in
// the user's folder. The host keeps it, so that it holds for every program that attaches to the workspace.
type Seen map[string]Version

// A Version is how one of the user's files looked when it last agreed with the workspace's.
type Version struct {
	// Stamp saves reading a file that has not been touched since.
	Stamp   string      `json:"stamp"`
	Content storage.Ref `json:"content,omitzero"`
	// Deleted says that the workspace has removed its copy.
	Deleted bool `json:"deleted,omitempty"`
	// Landed is when an output landed, and Searched is that of its run's results.
	Landed   time.Time `json:"landed,omitzero"`
	Searched int64     `json:"searched,omitempty"`
}

// outdated returns a test for the outputs of which a run beside this one has landed a newer copy. Each run takes all
// that changes while it goes on, even a file that another is still writing, and runs may land in any order.
func (s Seen) outdated(result *client.Result) func(job.Output) bool {
	return func(output job.Output) bool {
		there := s[output.Path]
		wasBeside := there.Landed.After(result.Run.Submitted) // Over longer times, a machine's clock may go back.
		return wasBeside && there.Searched > result.Outputs.Searched
	}
}

type seenRecord struct {
	Version int  `json:"version"`
	Files   Seen `json:"files"`
}

// seenPath is in a folder of its own, because `playpen apply` locks the one above while it waits for the user.
func seenPath(h home.Host, w job.Workspace) string {
	return filepath.Join(h.Sources(), w.ID, "seen", "files.json")
}

// readSeen fails for a damaged record, since sending all files again would undo the model's edits.
func readSeen(h home.Host, w job.Workspace) (Seen, error) {
	record := seenRecord{Files: Seen{}}
	data, err := storage.ReadFile(seenPath(h, w), maxSeenSize)
	if err == nil {
		err = storage.DecodeVersioned(data, seenVersion, &record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		const format = "cannot read what the workspace %s was sent (%w); copy its files out with `playpen cp`, and remove it"
		return nil, fmt.Errorf(format, w.Name, err)
	}
	if record.Files == nil {
		return Seen{}, nil
	}
	return record.Files, nil
}

// changeSeen lets one call at a time change the record. What change has done is saved even if it then fails.
func changeSeen(ctx context.Context, h home.Host, w job.Workspace, change func(Seen) error) error {
	folder := filepath.Dir(seenPath(h, w))
	if err := storage.MakeDir(folder); err != nil {
		return err
	}
	lock, err := storage.Lock(ctx, folder, false, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	before, err := readSeen(h, w)
	if err != nil {
		return err
	}
	after := maps.Clone(before)
	failure := change(after)
	if maps.Equal(before, after) {
		return failure
	}
	data, _ := json.Marshal(seenRecord{seenVersion, after}) // It is plain data.
	return errors.Join(failure, storage.WriteFile(seenPath(h, w), data, 0o600))
}

// changeSeenAfterRun is changeSeen for a run that has ended. What a cancelled run has done must be recorded too.
func changeSeenAfterRun(ctx context.Context, h home.Host, run job.Run, change func(Seen) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), DefaultPatience)
	defer cancel()
	return changeSeen(ctx, h, run.Workspace, change)
}
