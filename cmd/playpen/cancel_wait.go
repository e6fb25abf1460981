package main

import (
	"context"
	"errors"
	"io"

	"playpen/internal/client"
	"playpen/internal/job"
)

// stopRun cancels a run and waits for its end. If the host cannot store that for
// now, it returns the run as the ledger has it, which is not in a final state.
func stopRun(ctx context.Context, o operator, id string) (job.Run, error) {
	unrecorded := errors.New(job.CancelUnrecorded)
	ctx, stopWaiting := context.WithCancelCause(ctx)
	defer stopWaiting(nil)
	follower := &client.Follower{Client: o.Client, ID: id, Logs: [...]io.Writer{io.Discard, io.Discard}}
	follower.Note = func(note string) {
		if note == job.CancelUnrecorded {
			stopWaiting(unrecorded)
		}
	}
	run, err := cancelAndWait(ctx, follower)
	if errors.Is(err, unrecorded) {
		return o.Find(id)
	}
	return run, err
}
