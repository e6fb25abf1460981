//go:build linux

// Package runner fetches signed jobs, verifies them, runs each in a sandbox, and
// delivers what they produce. It executes only what signing.Verify has passed.
package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// stopGrace is how long a runner that is told to stop tries to deliver what it has.
const stopGrace = 5 * time.Second

// Options are the settings of a runner.
type Options struct {
	Identity uplink.Identity
	// Dir holds the cache and the jobs' scratch folders.
	Dir string
	// CacheSize bounds the cache and the unpacked packages, beyond what jobs are using.
	CacheSize int64
	// Hide lists more folders that jobs must not see, wherever they are.
	Hide []string
	// Unconfined permits jobs that are signed to run with no sandbox.
	Unconfined bool
	// Shared lets Serve use a Dir in which an earlier runner may still be stopping.
	Shared bool
	Logf   func(format string, args ...any)
}

type runner struct {
	Options
	slots   chan struct{}
	machine limit.Machine
	// installing has a turn for each package, so that it is unpacked once.
	installing sync.Map
	// cacheUsed wakes boundCache.
	cacheUsed chan struct{}
	// cacheGrowth is at least what has been added since boundCache last looked.
	cacheGrowth atomic.Int64
	// jobs ends when the runner is told to stop, and links a little later.
	jobs, links context.Context
	work        sync.WaitGroup

	mu       sync.Mutex
	tasks    map[*task]bool
	stopping bool
	spare    *spare
	// keep is the host's last list of workspaces, and held has those in use by ID.
	keep *wire.Workspaces
	held map[string]chan struct{}
	// control is the newest connection, and replaced is closed when there is a newer one.
	control  *uplink.Control
	replaced chan struct{}
	// shutOut is the host's reason, while it refuses our key.
	shutOut error
}

// start checks that this machine can sandbox, and clears what a killed runner left.
// Call stop when done: it waits for the jobs and closes the connection.
func start(ctx context.Context, o Options, slots int) (_ *runner, stop func(), _ error) {
	r := &runner{Options: o, slots: make(chan struct{}, slots), jobs: ctx, tasks: map[*task]bool{}, held: map[string]chan struct{}{}, replaced: make(chan struct{})}
	if err := r.checkMachine(); err != nil {
		return nil, nil, err
	}
	var closeLinks context.CancelFunc
	r.links, closeLinks = context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, closeLinks) })
	return r, func() {
		r.mu.Lock()
		r.stopping = true
		r.mu.Unlock()
		r.work.Wait()
		unwatch()
		closeLinks()
	}, nil
}

// Serve takes that many jobs at a time until ctx ends, and reconnects for ever.
func Serve(ctx context.Context, o Options, slots int) error {
	if slots < 1 || slots > wire.MaxSlots {
		return fmt.Errorf("the number of jobs is %d; give one from 1 to %d", slots, wire.MaxSlots)
	}
	switch lock, err := storage.TryLock(o.Dir); {
	case err == nil:
		defer lock.Close()
	case !errors.Is(err, storage.ErrLocked):
		return err
	case !o.Shared:
		return fmt.Errorf("another playpen-runner is waiting for jobs in %s; stop it first, or give it --jobs N to take more", o.Dir)
	}
	r, stop, err := start(ctx, o, slots)
	if err != nil {
		return err
	}
	defer stop()
	r.cacheUsed = make(chan struct{}, 1)
	r.work.Go(r.boundCache)
	go r.stayConnected(nil)
	<-ctx.Done()
	return nil
}
