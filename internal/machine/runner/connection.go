//go:build linux

package runner

import (
	"path/filepath"
	"runtime"
	"time"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/version"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

const keyboardPatience = 5 * time.Minute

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
