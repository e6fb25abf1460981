package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/refusal"
	"playpen/storage"
)

// serverReturnTimeout is how long a follower waits for playpen-serve to come back.
const serverReturnTimeout = 5 * time.Minute

var errUnrecorded = refusal.CancelUnrecorded.With(nil)

// A Follower copies one run's logs, each byte once, across calls and across restarts of the host.
type Follower struct {
	ID string
	// Logs are where stdout and stderr go. They are Excerpts unless the caller replaces them.
	Logs [len(job.Streams)]io.Writer

	client *Client
	// local says that the run is on this computer, so that a server may be started for it.
	local bool
	// returnIfUnrecorded ends the wait with errUnrecorded once the job is stopped and only its record is missing.
	returnIfUnrecorded bool
	// tell, if set, hears why the run is not moving. holdUp is the present reason, and pending is about to tell it.
	tell    func(string)
	holdUp  string
	pending *time.Timer
	// secrets has the values of the run's secrets, if we have submitted it.
	secrets map[string]string
	// onOutput, if set, is given all that the Logs are.
	onOutput func(job.Stream, []byte)
	// at is how much of each log has been copied, and copied is its digest so far.
	at     job.Offsets
	copied [len(job.Streams)]*storage.Hasher
}

// Follow returns a Follower of the run with that ID.
func (c *Client) Follow(id string) *Follower {
	return &Follower{ID: id, Logs: [...]io.Writer{&Excerpt{}, &Excerpt{}}, client: c}
}

// A LogChangedError says that a log was copied as it came, and that the machine then replaced it.
type LogChangedError struct {
	ID     string
	Stream job.Stream
}

func (e *LogChangedError) Error() string {
	return fmt.Sprintf("the %s that was shown is not the one in the receipt, as it was sent again with other content; "+
		"`playpen logs %s` prints the one that counts", e.Stream, e.ID)
}

// Wait copies the logs as they come, and returns the run once it has ended.
func (f *Follower) Wait(ctx context.Context) (job.Run, error) {
	defer f.say("")
	for waited, pause := time.Duration(0), time.Duration(0); ; waited += pause {
		before, since := f.at, time.Now()
		run, err := f.copy(ctx, true)
		if !errors.Is(err, socket.ErrDown) {
			return run, err
		}
		if f.at != before || time.Since(since) > time.Second {
			waited = 0
		}
		if waited > serverReturnTimeout {
			return run, fmt.Errorf("%w, then pick the run up with `playpen logs -f %s`", err, f.ID)
		}
		if f.local {
			if err := startServer(ctx, f.client.Home); err != nil {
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

// Rest copies what is left of the logs of a run that has ended. It needs no server.
func (f *Follower) Rest(ctx context.Context, run job.Run) error {
	return cmp.Or(f.finish(ctx, run, job.Stdout), f.finish(ctx, run, job.Stderr))
}

// OnHoldUp has tell called, from another goroutine, with each reason that keeps the run from moving for a while.
func (f *Follower) OnHoldUp(tell func(string)) { f.tell = tell }

// HoldUp returns why the run was not moving when it was last heard of, or "".
func (f *Follower) HoldUp() string { return f.holdUp }

func (f *Follower) say(reason string) {
	isNews := reason != f.holdUp
	if f.holdUp = reason; f.tell == nil || !isNews {
		return
	}
	if f.pending != nil {
		f.pending.Stop()
	}
	if reason != "" {
		f.pending = time.AfterFunc(2500*time.Millisecond, func() { f.tell(reason) })
	}
}

func (f *Follower) copy(ctx context.Context, wait bool) (job.Run, error) {
	run, err := f.client.Socket.Follow(ctx, f.ID, f.at, wait, f.secrets, func(u job.Update) error {
		if f.returnIfUnrecorded && u.Code == refusal.CancelUnrecorded {
			return errUnrecorded
		}
		f.say(u.Note)
		if len(u.Data) == 0 {
			meter.Report(ctx, u.Progress)
			return nil
		}
		_, err := f.write(u.Stream, u.Data)
		return err
	})
	meter.Report(ctx, meter.Progress{})
	if errors.Is(err, socket.ErrDown) { // What has ended can be read without it.
		if stored, findErr := f.client.Find(f.ID); findErr == nil && stored.State.Final() {
			run, err = stored, nil
		}
	}
	if err != nil || !run.State.Final() {
		return run, err
	}
	f.say("")
	if run.State == job.Refused {
		// The share's copy of a file may be damaged. Without the remembered digests, the next run stores it again.
		_ = os.RemoveAll(f.client.Home.Digests())
	}
	return run, f.Rest(ctx, run)
}

// finish copies the rest of an ended run's log from the bucket, and checks that all that was copied is that log.
func (f *Follower) finish(ctx context.Context, run job.Run, stream job.Stream) error {
	stored := run.Logs[stream]
	if f.at[stream] < stored.Size {
		rest := &restWriter{f, stream, f.at[stream]}
		if err := f.client.copyObject(ctx, rest, run.ID, stored); err != nil {
			return fmt.Errorf("%s: %w", stream, err)
		}
	}
	if f.at[stream] == 0 || f.copied[stream].Ref() == stored {
		return nil
	}
	excerpt, ok := f.Logs[stream].(*Excerpt)
	if !ok || f.onOutput != nil {
		return &LogChangedError{run.ID, stream}
	}
	// Nobody has seen an excerpt yet, so it can simply start again.
	*excerpt = Excerpt{}
	f.at[stream], f.copied[stream] = 0, nil
	return f.finish(ctx, run, stream)
}

// write copies p to one of the logs, and keeps count.
func (f *Follower) write(stream job.Stream, p []byte) (int, error) {
	if f.copied[stream] == nil {
		f.copied[stream] = storage.NewHasher()
	}
	n, err := f.Logs[stream].Write(p)
	_, _ = f.copied[stream].Write(p[:n])
	f.at[stream] += int64(n)
	if f.onOutput != nil {
		f.onOutput(stream, p[:n])
	}
	return n, err
}

func (c *Client) copyObject(ctx context.Context, w io.Writer, id string, ref storage.Ref) error {
	objects, err := c.Bucket.Objects(id)
	if err != nil {
		return err
	}
	return storage.Copy(ctx, w, objects, ref)
}

// A restWriter is given a whole log, and passes all but its first skip bytes to the Follower.
type restWriter struct {
	follower *Follower
	stream   job.Stream
	skip     int64
}

func (s *restWriter) Write(p []byte) (int, error) {
	n := min(int64(len(p)), s.skip)
	s.skip -= n
	if n == int64(len(p)) {
		return len(p), nil
	}
	written, err := s.follower.write(s.stream, p[n:])
	return int(n) + written, err
}
