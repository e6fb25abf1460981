// Package host takes signed jobs, gives each to one machine, and sees it through
// to a receipt. Everything that a machine sends is treated as hostile.
package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"playpen/internal/job"
	"playpen/internal/ledger"
	"playpen/internal/meter"
	"playpen/internal/wire"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

// Options are the parts and settings of a Host.
type Options struct {
	Ledger *ledger.Ledger
	Share  share.Share
	Bucket bucket.Bucket
	// Embedded is the bucket on the host's own disk, which may be Bucket itself. It takes
	// what cannot reach Bucket or wait for it, and Bucket must find that there.
	Embedded bucket.Bucket
	// BucketRoute tells machines how to reach the two.
	BucketRoute wire.Bucket
	// Spool is a folder for the logs of unfinished runs.
	Spool string

	Trusted  signing.PublicKey
	Receipts *signing.Signer

	LostAfter     time.Duration
	MachineBudget int64
	WorkspaceIdle time.Duration
	// CheckSpace, if set, says why the disk is too full for new work.
	CheckSpace func() error

	// Drive carries out a plan, and returns once the machine's old state is erased.
	Drive func(context.Context, ledger.Plan) (Fresh, error)
	// RunLocal runs the runner of job.LocalMachine until it exits or ctx ends.
	RunLocal func(ctx context.Context) error
	// LocalOnly leaves alone all runs but those of job.LocalMachine.
	LocalOnly bool

	Logf func(format string, args ...any)
}

// A Host is safe for concurrent use.
type Host struct {
	Options
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
	// restraints has a *restraint for each machine.
	restraints sync.Map

	mu        sync.Mutex
	runs      map[string]*live
	queue     queue
	active    map[string]*live    // The runs that are not in the queue, of which there are few.
	waiting   map[string]*session // The session that takes work, by machine.
	local     localState
	idleSince time.Time
	emptied   signal

	machines     map[string]*machine
	workspaces   map[string]ledger.Workspace // By name in lower case.
	expiry       *time.Timer
	chosen       map[string]time.Time // When Place last chose each machine.
	fleetChanged signal
}

// A live is a run that the host is still working on. Host.mu guards its fields.
type live struct {
	job.Run
	// holder is the session that the run is offered to or attached to, if any.
	holder *session
	logs   [len(job.Streams)]*spool
	upload *upload
	// dropped counts the offers of it that a cut connection ended, and room is the most that it was promised for outputs.
	dropped int
	room    int64
	// declined lists the machines that would not start it.
	declined []string
	// trouble is why its machine says that it cannot deliver.
	trouble string
	holdup  holdup
	// progress is how far its machine says that a transfer has come.
	progress meter.Progress
	// sealing is set while results are being stored. Nothing may change them then.
	sealing bool
	// owed gives the run up, where the host's own disk has failed that once.
	owed   func()
	owedAt time.Time

	// aloneSince is when the run was last left with no machine to hear from.
	aloneSince           time.Time
	stageBegan, stageEnd time.Time
	timer                *time.Timer
	changed              signal
}

// New takes up the unfinished runs of the ledger. Their deadlines start afresh,
// because their machines could not be heard while the host was down.
func New(o Options) (*Host, error) {
	h := &Host{Options: o, runs: map[string]*live{}, waiting: map[string]*session{}, idleSince: time.Now(), chosen: map[string]time.Time{}, machines: map[string]*machine{}}
	h.queue, h.active = queue{}, map[string]*live{}
	h.ctx, h.stop = context.WithCancel(context.Background())
	unfinished, err := o.Ledger.Unfinished()
	if err == nil {
		err = errors.Join(sweepSpool(o.Spool, unfinished), h.loadWorkspaces())
	}
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	for _, run := range unfinished {
		if h.minds(run) {
			h.track(run)
		}
	}
	h.expiry = time.AfterFunc(0, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.ctx.Err() == nil {
			h.expire()
		}
	})
	err = h.prune()
	h.mu.Unlock()
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func sweepSpool(dir string, unfinished []job.Run) error {
	if err := storage.MakeDir(dir); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		id, _, _ := strings.Cut(e.Name(), ".")
		if !slices.ContainsFunc(unfinished, func(r job.Run) bool { return r.ID == id }) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, e.Name())))
		}
	}
	return err
}

func (h *Host) minds(run job.Run) bool { return !h.LocalOnly || run.On == job.LocalMachine }

// Close stops all work. Unfinished runs stay in the ledger for the next Host.
func (h *Host) Close() {
	h.mu.Lock()
	h.stop()
	h.mu.Unlock()
	h.work.Wait()
}

// track starts to work on run.
func (h *Host) track(run job.Run) *live {
	l := &live{Run: run, aloneSince: time.Now()}
	for _, stream := range job.Streams {
		l.logs[stream] = &spool{path: filepath.Join(h.Spool, run.ID+"."+stream.String())}
	}
	h.runs[run.ID], h.active[run.ID] = l, l
	if run.State == job.Queued {
		h.enqueue(l)
	}
	h.beginStage(l)
	return l
}

// advance records an event durably, and only then acts as if it had happened.
func (h *Host) advance(l *live, e job.Event, now time.Time) error {
	next, err := job.Advance(l.Run, e, now)
	if err != nil {
		return wire.Final("%v", err)
	}
	also := h.consequences(l.Run, next, now)
	if err := h.Ledger.Update(next, also...); err != nil {
		return err
	}
	h.remember(also)
	before := l.State
	l.Run = next
	l.changed.fire()
	if next.State != before {
		l.owed = nil
		h.beginStage(l)
		if next.State.Final() {
			h.Logf("run %s: %s", l.ID, strings.TrimSuffix(string(next.State)+": "+next.Outcome.Error, ": "))
		}
	}
	return nil
}

// drop ends the work on a run, and gives its place to the next.
func (h *Host) drop(l *live) {
	delete(h.runs, l.ID)
	h.dequeue(l)
	delete(h.active, l.ID)
	l.hold(nil)
	if l.timer != nil {
		l.timer.Stop()
	}
	for _, log := range l.logs {
		log.remove()
	}
	l.changed.fire()
	if len(h.runs) == 0 {
		h.idleSince = time.Now()
		h.emptied.fire()
	}
	h.dispatch()
}

// hold makes s, which may be nil, the holder of l.
func (l *live) hold(s *session) {
	if l.holder != nil {
		delete(l.holder.runs, l.ID)
	}
	if l.holder = s; s != nil {
		s.runs[l.ID], l.owed = l, nil
	}
	l.changed.fire()
}

// A signal wakes all who wait for it. Host.mu guards it.
type signal struct{ c chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.c == nil {
		s.c = make(chan struct{})
	}
	return s.c
}

func (s *signal) fire() {
	if s.c != nil {
		close(s.c)
		s.c = nil
	}
}
