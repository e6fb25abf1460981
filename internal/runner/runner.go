//go:build linux

// Package runner fetches signed jobs, verifies them, runs each in a sandbox, and
// delivers what they produce. It executes only what signing.Verify has passed.
package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"playpen/internal/job"
	"playpen/internal/sandbox/limit"
	"playpen/internal/uplink"
	"playpen/internal/version"
	"playpen/internal/wire"
	"playpen/storage"
)

// stopGrace is how long a runner that is told to stop tries to deliver what it has.
const stopGrace = 5 * time.Second

const keyboardPatience = 5 * time.Minute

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

// stayConnected replaces c, which may be nil, and each later connection when it ends.
func (r *runner) stayConnected(c *uplink.Control) {
	retry := backoff{logf: r.Logf}
	for {
		if c != nil {
			since := time.Now()
			<-c.Done()
			if time.Since(since) > maxBackoff { // Not after a host that cuts us off at once.
				retry = backoff{logf: r.Logf}
			}
			if !retry.wait(r.links, uplink.ErrCut) {
				return
			}
		}
		var err error
		if c, err = r.connect(); err == nil {
			r.Logf("connected to the host as %s", r.Identity.Name)
			retry.said = ""
			continue
		}
		if uplink.IsRefusal(err) {
			r.abandon(err)
		}
		if !retry.wait(r.links, err) {
			return
		}
	}
}

// abandon ends the jobs of a machine that has been revoked.
func (r *runner) abandon(reason error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.replaced)
	r.shutOut, r.replaced = reason, make(chan struct{})
}

func (r *runner) lastRunFile() string { return filepath.Join(r.Dir, "last-run") }

func (r *runner) connect() (*uplink.Control, error) {
	link, err := uplink.Dial(r.links, r.Identity)
	if err != nil {
		return nil, err
	}
	hello := wire.Hello{Slots: cap(r.slots), Unconfined: r.Unconfined}
	hello.About = wire.About{Release: version.String(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Limits: r.machine.Means()}
	r.mu.Lock()
	if last, _ := storage.ReadFile(r.lastRunFile(), 64); job.IsID(string(last)) {
		hello.LastRun = string(last)
	}
	for t := range r.tasks {
		hello.Held = append(hello.Held, t.id)
	}
	r.mu.Unlock()
	c, err := link.Control(hello, r.handle)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.replaced)
	r.control, r.shutOut, r.replaced = c, nil, make(chan struct{})
	return c, nil
}

// connection waits until there is a live connection. Someone at the keyboard is
// kept waiting only for so long once the job is over.
func (t *task) connection() (*uplink.Control, error) {
	var over <-chan struct{}
	var timeout <-chan time.Time
	if t.keyboard {
		over = t.over
	}
	for {
		t.mu.Lock()
		c, replaced, shutOut := t.control, t.replaced, t.shutOut
		t.mu.Unlock()
		if shutOut != nil {
			return nil, shutOut
		}
		if c != nil && !ended(c.Done()) {
			return c, nil
		}
		select {
		case <-replaced:
		case <-over:
			over, timeout = nil, time.After(keyboardPatience)
		case <-timeout:
			return nil, uplink.ErrCut
		case <-t.links.Done():
			return nil, uplink.ErrCut
		}
	}
}

func (r *runner) handle(c *uplink.Control, m wire.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case m.Op == wire.OpOffer && !r.stopping && cap(r.slots) > 0 && job.IsID(m.Run) && len(r.tasks) < 4*wire.MaxSlots:
		t := r.newTask(m.Run)
		r.tasks[t] = true
		r.work.Go(func() { t.takeOffer(c, m) })
	case m.Op == wire.OpWorkspaces:
		if keep := new(wire.Workspaces); m.Decode(keep) == nil {
			r.keep = keep
			r.pruneWorkspaces()
		}
	case m.Op == wire.OpCancel:
		for t := range r.tasks {
			if t.id == m.Run {
				t.stop(errCancelled)
			}
		}
	}
}

func ended(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

const maxBackoff = 5 * time.Second

// A backoff spaces out attempts, and says each cause of failure once.
type backoff struct {
	logf  func(format string, args ...any)
	delay time.Duration
	said  string
}

// wait reports whether to try again.
func (b *backoff) wait(ctx context.Context, cause error) bool {
	if ctx.Err() != nil {
		return false
	}
	if cause.Error() != b.said {
		b.said = cause.Error()
		b.logf("%v; trying again", cause)
	}
	b.delay = min(max(2*b.delay, 50*time.Millisecond), maxBackoff)
	select {
	case <-time.After(b.delay/2 + rand.N(b.delay/2)):
		return true
	case <-ctx.Done():
		return false
	}
}
