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

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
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
	// Disconnect cuts all of a machine's connections, whatever they are used for. It must not wait.
	Disconnect func(machine string)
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
			h.readCancelMark(h.track(run))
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
		needed := slices.ContainsFunc(unfinished, func(r job.Run) bool { return r.ID == id })
		if !needed && !strings.HasSuffix(e.Name(), cancelSuffix) { // A lost run may yet return.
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
