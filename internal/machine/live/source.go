//go:build linux

package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/storage/tree"
)

var errBothChanged = errors.New("the workspace has changes of its own to the files that were sent")

func (e *execution) readBaseline() (baseline job.Baseline, _ error) {
	if err := json.NewDecoder(e.StdinFile).Decode(&baseline); err != nil {
		return baseline, fmt.Errorf("cannot read what the workspace was sent before: %w", err)
	}
	return baseline, nil
}

// sync brings the user's edits into the working folder, unless that would undo any of the job's.
func (e *execution) sync(ctx context.Context) error {
	baseline, err := e.readBaseline()
	if err != nil {
		return err
	}
	bothChanged, err := e.Dir.Sync(ctx, e.box, baseline)
	if err != nil || len(bothChanged) == 0 {
		return err
	}
	e.result.Value = new([]byte(strings.Join(bothChanged, "\x00")))
	return errBothChanged
}

// changes returns how the working folder differs from what it was sent.
func (e *execution) changes(ctx context.Context) error {
	baseline, err := e.readBaseline()
	if err != nil {
		return err
	}
	base, err := tree.New(baseline.Entries)
	if err != nil {
		return err
	}
	changes, err := e.snapshot.AddDifferences(ctx, e.box, base, baseline.Ignored)
	if err != nil {
		return err
	}
	if err := e.answer(ctx, changes); err != nil {
		e.snapshot.Skip(job.AnswerFile, err)
	}
	return nil
}
