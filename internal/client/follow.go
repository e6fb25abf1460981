package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"playpen/internal/api"
	"playpen/internal/job"
	"playpen/internal/meter"
	"playpen/storage"
)

// hostPatience is how long a follower waits for playpen-serve to come back.
const hostPatience = 5 * time.Minute

// A Follower copies one run's logs, each byte once, across calls and across restarts of the host.
type Follower struct {
	Client
	ID string
	// Logs are where stdout and stderr go.
	Logs [len(job.Streams)]io.Writer
	// Note, if set, is told why the run is not moving, and then "" when it is again.
	Note func(string)

	at job.Offsets
}

// Wait copies the logs as they come, and returns the run once it has ended.
func (f *Follower) Wait(ctx context.Context) (job.Run, error) {
	for waited, pause := time.Duration(0), time.Duration(0); ; waited += pause {
		before, since := f.at, time.Now()
		run, err := f.copy(ctx, true)
		if !errors.Is(err, api.ErrDown) {
			return run, err
		}
		if f.at != before || time.Since(since) > time.Second {
			waited = 0
		}
		if waited > hostPatience {
			return run, fmt.Errorf("%w, then pick the run up with `playpen logs -f %s`", err, f.ID)
		}
		if f.StartHost != nil {
			if err := f.StartHost(ctx); err != nil {
				return run, err
			}
		}
		f.say("playpen-serve has stopped; the job goes on, and so will this once it is back")
		pause = min(waited+50*time.Millisecond, time.Second)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return run, context.Cause(ctx)
		}
	}
}

// SoFar copies what there is of the logs, and returns the run as it stands.
func (f *Follower) SoFar(ctx context.Context) (job.Run, error) { return f.copy(ctx, false) }

func (f *Follower) say(note string) {
	if f.Note != nil {
		f.Note(note)
	}
}

func (f *Follower) copy(ctx context.Context, wait bool) (job.Run, error) {
	run, err := f.Socket.Follow(ctx, f.ID, f.at, wait, func(u job.Update) error {
		if f.say(u.Note); len(u.Data) == 0 {
			meter.Report(ctx, u.Progress)
			return nil
		}
		n, err := f.Logs[u.Stream].Write(u.Data)
		f.at[u.Stream] += int64(n)
		return err
	})
	meter.Report(ctx, meter.Progress{})
	if errors.Is(err, api.ErrDown) { // What has ended can be read without it.
		if stored, findErr := f.Find(f.ID); findErr == nil && stored.State.Final() {
			run, err = stored, nil
		}
	}
	if err != nil || !run.State.Final() {
		return run, err
	}
	f.say("")
	if run.State == job.Refused && f.Digests != "" {
		_ = os.RemoveAll(f.Digests) // In case the share has decayed, which the next run then mends.
	}
	for stream, ref := range run.Logs {
		if f.at[stream] < ref.Size {
			if err := f.copyObject(ctx, &skipper{f.Logs[stream], f.at[stream]}, run.ID, ref); err != nil {
				return run, fmt.Errorf("%s: %w", job.Stream(stream), err)
			}
			f.at[stream] = ref.Size
		}
	}
	return run, nil
}

// Find returns the run that a person means by an ID, the start of one, or "last".
func (c Client) Find(name string) (job.Run, error) {
	l, err := c.Ledger()
	if err != nil {
		return job.Run{}, err
	}
	return l.Find(name)
}

func (c Client) copyObject(ctx context.Context, w io.Writer, id string, ref storage.Ref) error {
	objects, err := c.Bucket.Objects(id)
	if err != nil {
		return err
	}
	return storage.Copy(ctx, w, objects, ref)
}

// A skipper passes on all but the first skip bytes.
type skipper struct {
	w    io.Writer
	skip int64
}

func (s *skipper) Write(p []byte) (int, error) {
	n := min(int64(len(p)), s.skip)
	if s.skip -= n; n == int64(len(p)) {
		return len(p), nil
	}
	written, err := s.w.Write(p[n:])
	return int(n) + written, err
}
