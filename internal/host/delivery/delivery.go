// Package delivery brings in the results of runs: it spools their logs and passes them to followers, takes the lists
// of outputs, issues grants, checks what was uploaded, and stores the signed receipt. It changes no run's state, and
// never waits for the scheduler, which tells it how each run stands.
package delivery

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"playpen/internal/host/control"
	"playpen/internal/host/loop"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/refusal"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/bucket"
)

// Deliveries holds a Delivery for each run that the host is working on. It is safe for concurrent use.
type Deliveries struct {
	// Embedded is the bucket on the host's own disk, which may be Bucket itself.
	Bucket, Embedded bucket.Bucket
	// Spool is a folder for the logs of unfinished runs.
	Spool    string
	Receipts *signing.Signer

	mu   sync.Mutex
	open map[string]*Delivery
	// declared has about how much memory each run's lists of files take.
	declared map[*Delivery]int
}

// A Status is how a run stands, as the scheduler last published it.
type Status struct {
	Run job.Run
	// Holder is the session that the run is offered or attached to, if any.
	Holder *control.Session
	// Sealing says that the run's logs are being stored, and must not change.
	Sealing bool
	// Note says why the run is not moving, and Code names that reason if a front end has to act on it.
	Note string
	Code refusal.Code
	// Reset is how far the reset has come that the run is waiting for.
	Reset meter.Progress
}

// A Delivery is what has arrived of one run.
type Delivery struct {
	id   string
	all  *Deliveries
	logs [len(job.Streams)]*spool
	// appending counts the writes to the logs that are under way.
	appending sync.WaitGroup
	// upload belongs to whoever is handling a message of the run's machine, or else is sealing the run.
	upload *upload

	// Deliveries.mu guards the rest.
	status   Status
	progress meter.Progress
	changed  loop.Signal
}

const cancelSuffix = ".cancelled"

// Recover prepares the spool folder, and removes the logs that none of the unfinished runs needs. Call it first.
func (ds *Deliveries) Recover(unfinished []job.Run) error {
	ds.open, ds.declared = map[string]*Delivery{}, map[*Delivery]int{}
	if err := storage.MakeDir(ds.Spool); err != nil {
		return err
	}
	entries, err := os.ReadDir(ds.Spool)
	for _, e := range entries {
		id, _, _ := strings.Cut(e.Name(), ".")
		needed := slices.ContainsFunc(unfinished, func(r job.Run) bool { return r.ID == id })
		if !needed && !strings.HasSuffix(e.Name(), cancelSuffix) { // A lost run that was cancelled may yet return.
			err = errors.Join(err, os.Remove(filepath.Join(ds.Spool, e.Name())))
		}
	}
	return err
}

func (ds *Deliveries) cancelMark(id string) string { return filepath.Join(ds.Spool, id+cancelSuffix) }

// MarkCancelled leaves an empty file which tells the next host that a run was cancelled.
// A disk that has no room for data usually still has room for a name.
func (ds *Deliveries) MarkCancelled(id string) error {
	return os.WriteFile(ds.cancelMark(id), nil, 0o600)
}

// IsMarkedCancelled reports whether MarkCancelled has left its file for the run.
func (ds *Deliveries) IsMarkedCancelled(id string) bool {
	_, err := os.Stat(ds.cancelMark(id))
	return err == nil
}

// Open begins the delivery of run, or takes it up with the logs that are in the spool.
func (ds *Deliveries) Open(run job.Run) *Delivery {
	d := &Delivery{id: run.ID, all: ds, upload: &upload{}, status: Status{Run: run}}
	for _, stream := range job.Streams {
		d.logs[stream] = &spool{path: filepath.Join(ds.Spool, run.ID+"."+stream.String())}
	}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.open[run.ID] = d
	return d
}

// Find returns the delivery of a run and its status, or nil if the host is not working on that run.
func (ds *Deliveries) Find(id string) (*Delivery, Status) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if d := ds.open[id]; d != nil {
		return d, d.status
	}
	return nil, Status{}
}

// Progress keeps a machine's word on how far it has come with a run's files or packages. Only the figures are
// taken, and nothing but a note and a progress bar depends on them.
func (ds *Deliveries) Progress(from *control.Session, id string, p meter.Progress) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d := ds.open[id]
	switch {
	case d == nil || d.status.Holder != from:
		return
	case p.Stage == "":
		p = meter.Progress{}
	case p.Stage == meter.Unpacking || p.Stage == meter.Compiling:
		p.Stage += " its wheel set on " + from.Machine
	case d.status.Run.State == job.Queued:
		p.Stage = "sending to " + from.Machine
	default:
		p.Stage = "receiving from " + from.Machine
	}
	d.progress = p
	d.changed.Fire()
}

// Publish sets the status, which decides who may send logs and what followers are told.
func (d *Delivery) Publish(status Status) {
	d.all.mu.Lock()
	defer d.all.mu.Unlock()
	d.status = status
	d.changed.Fire()
}

// Close removes all that was kept for the run. Publish its final state first.
func (d *Delivery) Close() {
	d.all.mu.Lock()
	delete(d.all.open, d.id)
	delete(d.all.declared, d)
	cancelled := d.status.Run.CancelAsked
	d.all.mu.Unlock()
	d.appending.Wait()
	for _, log := range d.logs {
		log.remove()
	}
	if cancelled {
		_ = os.Remove(d.all.cancelMark(d.id))
	}
}

// Follow passes the logs to emit from the offsets on, and returns the run once it has ended.
// Without wait, it returns as soon as emit has all there is.
func (d *Delivery) Follow(
	ctx context.Context, at job.Offsets, wait bool, emit func(job.Update) error,
) (job.Run, error) {
	buf := make([]byte, 64<<10)
	said, shown := "", meter.Progress{}
	// The first update always goes, since the follower may still hold a note from an earlier call.
	for isFirst := true; ; isFirst = false {
		d.all.mu.Lock()
		status, progress, changed := d.status, d.progress, d.changed.Next()
		d.all.mu.Unlock()
		run := status.Run
		if run.State.Final() {
			return run, nil
		}
		if run.State == job.Queued && status.Holder == nil {
			progress = status.Reset
		} else if run.State == job.Queued && status.Note == "" && progress.Stage != "" {
			status.Note = "getting ready: " + progress.Outline()
		}
		if isFirst || status.Note != said || progress != shown {
			if err := emit(job.Update{Note: status.Note, Code: status.Code, Progress: progress}); err != nil {
				return run, err
			}
			said, shown = status.Note, progress
		}
		before := at
		for _, stream := range job.Streams {
			if n, _ := d.logs[stream].ReadAt(buf, at[stream]); n > 0 {
				if err := emit(job.Update{Note: status.Note, Stream: stream, Data: buf[:n]}); err != nil {
					return run, err
				}
				at[stream] += int64(n)
			}
		}
		if at != before {
			continue
		}
		if !wait {
			return run, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return run, ctx.Err()
		}
	}
}
