//go:build linux

// Package runner takes signed jobs from the host, verifies them, runs each in a sandbox, and
// delivers what they produce. It executes only what signing.Verify has passed.
package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"playpen/internal/machine/cache"
	"playpen/internal/machine/live"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/machine/upgrade"
	"playpen/internal/machine/uplink"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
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
	// Jobs is how many jobs Serve takes at a time.
	Jobs int
	// LiveWorkspaces is how many Serve keeps at most.
	LiveWorkspaces int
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

// parts are what a run needs of this machine. Each guards its own state.
type parts struct {
	folders   *workdir.Store
	cache     *cache.Cache
	sandboxes *sandbox.Factory
}

// openParts clears away what a killed runner left, and checks that this machine can build a sandbox.
// The folder settings is as for sandbox.NewFactory.
func openParts(o Options, settings string) (p parts, err error) {
	if p.folders, err = workdir.Open(o.Dir, o.Logf); err != nil {
		return p, err
	}
	if p.cache, err = cache.Open(o.Dir, o.CacheSize, p.folders, o.Logf); err != nil {
		return p, err
	}
	p.cache.MakeRoom(cache.LeastRoom)
	hide := append([]string{o.Dir}, o.Hide...)
	if home, err := os.UserHomeDir(); err == nil {
		hide = append(hide, home)
	}
	p.sandboxes = sandbox.NewFactory(hide, settings, o.Logf)
	p.folders.Sweep()
	dir, err := p.folders.New()
	if err != nil {
		return p, err
	}
	return p, errors.Join(sandbox.Check(dir.Folders()), dir.Remove())
}

// Diagnose says how this machine holds a job to its sandbox and to each limit.
func Diagnose(o Options) ([]sandbox.Finding, error) {
	p, err := openParts(o, "")
	if err != nil {
		return nil, err
	}
	dir, err := p.folders.New()
	if err != nil {
		return nil, err
	}
	defer p.folders.Discard(dir)
	return p.sandboxes.Diagnose(dir.Folders())
}

// A runner takes runs from the host or the keyboard through the parts of this machine.
type runner struct {
	Options
	parts
	session  *uplink.Session
	tasks    taskSet
	prebuilt prebuilder
	live     *live.Set
	// sandboxesChanged wakes tellSandboxes.
	sandboxesChanged chan struct{}
	// slots has a value for each job that is running.
	slots chan struct{}
	// jobs ends when the runner is told to stop, and links a little later.
	jobs, links context.Context
	// heldGoldenKey says that this process has had another key than its present one.
	heldGoldenKey atomic.Bool
	// restart ends Serve with that cause. It is nil in a runner that serves its own keyboard.
	restart context.CancelCauseFunc
	// upgrading is held for as long as an upgrade takes.
	upgrading sync.Mutex
	// preparing is held while wheel sets are prepared ahead of their jobs, and for good once the runner has stopped.
	preparing sync.Mutex
}

// start returns a runner that is not yet connected. Call stop when done: it waits for the jobs and disconnects.
func start(ctx context.Context, o Options) (_ *runner, stop func(), _ error) {
	p, err := openParts(o, filepath.Join(o.Dir, "settings"))
	if err != nil {
		return nil, nil, err
	}
	r := &runner{Options: o, parts: p, prebuilt: prebuilder{parts: p}, slots: make(chan struct{}, o.Jobs), jobs: ctx}
	r.tasks.extra = 2 * job.MaxCommands * o.LiveWorkspaces
	r.sandboxesChanged = make(chan struct{}, 1)
	r.live = live.NewSet(p.folders, o.LiveWorkspaces, r.noteSandboxes)
	r.session = uplink.NewSession(o.Identity, r.hello, r.handle)
	r.session.Revoked = func() { r.live.KeepOnly(nil) }
	var closeLinks context.CancelFunc
	r.links, closeLinks = context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, closeLinks) })
	return r, func() {
		r.tasks.drain()
		r.live.Close()
		r.prebuilt.work.Wait()
		unwatch()
		closeLinks()
		r.preparing.Lock()
	}, nil
}

// Serve takes jobs until ctx ends, and reconnects for ever.
// It returns ErrRestart when it has a new key or a new program.
func Serve(ctx context.Context, o Options) error {
	if o.Jobs < 1 || o.Jobs > wire.MaxSlots {
		return fmt.Errorf("the number of jobs is %d; give one from 1 to %d", o.Jobs, wire.MaxSlots)
	}
	if o.LiveWorkspaces < 1 || o.LiveWorkspaces > job.MaxLiveWorkspaces {
		return fmt.Errorf("live_workspaces is %d; give a number from 1 to %d", o.LiveWorkspaces, job.MaxLiveWorkspaces)
	}
	lock, err := storage.TryLock(o.Dir)
	switch {
	case err == nil:
		defer lock.Close()
	case !errors.Is(err, storage.ErrLocked):
		return err
	case !o.Shared:
		const advice = "stop it first, or give it --jobs N to take more"
		return fmt.Errorf("another playpen-runner is waiting for jobs in %s; %s", o.Dir, advice)
	}
	ctx, restart := context.WithCancelCause(ctx)
	defer restart(nil)
	r, stop, err := start(ctx, o)
	if err != nil {
		return err
	}
	defer stop()
	r.restart, r.session.NewKey = restart, r.restartWhenIdle
	go r.session.KeepConnected(r.links, r.Logf)
	go r.tellSandboxes()
	go r.tellHealth()
	go r.standTrial()
	go r.live.WatchMemory(ctx, limit.DefaultMemory())
	r.cache.KeepTrimmed(ctx)
	if errors.Is(context.Cause(ctx), ErrRestart) {
		return ErrRestart
	}
	return nil
}

func (r *runner) hello() wire.Hello {
	upgraded, failed := upgrade.In(r.Dir).Report()
	return wire.Hello{
		Slots: r.Jobs, Held: r.tasks.ids(), LastRun: lastRun(r.Dir), Unconfined: r.Unconfined, About: r.about(),
		Live: r.LiveWorkspaces, Sandboxes: r.live.IDs(), Restarts: restartableCards(),
		Upgraded: upgraded, FailedUpgrade: failed,
	}
}

// handle acts on a message from the host. It does not wait for the host.
func (r *runner) handle(c *uplink.Control, m wire.Message) {
	switch m.Op {
	case wire.OpOffer:
		if r.Jobs == 0 || !job.IsID(m.Run) {
			return
		}
		t := newTask(r.reportingProgress(r.jobs, m.Run), m.Run)
		if !r.tasks.add(t) {
			t.stop(nil)
			return
		}
		go r.takeOffer(t, c, m)
	case wire.OpWorkspaces:
		var listed wire.Workspaces
		if m.Decode(&listed) == nil {
			r.folders.KeepOnly(listed)
			r.live.KeepOnly(listed.Live)
			r.noteSandboxes()
		}
	case wire.OpStream:
		for _, t := range r.tasks.withID(m.Run) {
			if stream := t.stream.Load(); stream != nil {
				stream.Receive(m)
			}
		}
	case wire.OpCancel:
		r.tasks.cancel(m.Run)
	case wire.OpPrepare:
		var order wire.Prepare
		if m.Decode(&order) == nil {
			go r.prepareUsualWheels(order.Wheels, c.Link)
		}
	case wire.OpRestart:
		go r.reboot()
	case wire.OpUpgrade:
		var order wire.Upgrade
		if r.restart != nil && m.Decode(&order) == nil {
			go r.upgradeTo(c, order)
		}
	}
}

// reportingProgress returns a context whose transfers the host hears of, for whoever follows the
// run there. A runner with no slots serves its own keyboard, which may be listening already.
func (r *runner) reportingProgress(ctx context.Context, id string) context.Context {
	if r.Jobs == 0 {
		return ctx
	}
	return meter.With(ctx, func(p meter.Progress) {
		if c := r.session.Latest(); c != nil {
			_ = c.Send(wire.New(wire.OpProgress, id, p)) // The transfer notices a cut by itself.
		}
	})
}

// lastRun returns the ID that recordRun wrote last, by which the host notices a reset that did nothing.
func lastRun(dir string) string {
	if id, _ := storage.ReadFile(filepath.Join(dir, "last-run"), 64); job.IsID(string(id)) {
		return string(id)
	}
	return ""
}

// recordRun ignores errors, since no run depends on the record. It overwrites the file in place,
// because IDs have one length and truncating would wait for the disk.
func recordRun(dir, id string) {
	if !job.IsID(id) {
		return
	}
	if f, err := os.OpenFile(filepath.Join(dir, "last-run"), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = f.WriteString(id)
		f.Close()
	}
}
