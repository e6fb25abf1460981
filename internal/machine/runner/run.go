//go:build linux

package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"playpen/internal/machine/cache"
	"playpen/internal/machine/delivery"
	"playpen/internal/machine/egress"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/uplink"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// keyboardTimeout is how long someone at the keyboard is kept waiting for the host once the job is over.
const keyboardTimeout = 5 * time.Minute

// prepare fetches and checks every byte, and builds the sandbox. Nothing executes yet.
func (r *runner) prepare(t *task, link *uplink.Link, remote storage.Source) (err error) {
	r.cache.MakeRoom(cache.LeastRoom)
	if t.offer.Patch != nil {
		r.cache.ApplyPatch(t.ctx, t.offer.Patch, t.order.Index, t.offer.Content)
	}
	if t.order.Live.Action != "" {
		return r.prepareLive(t, link, remote)
	}
	if t.packages, err = r.cache.Packages(t.ctx, t.order.Surroundings, link, r.sandboxes); err != nil {
		return err
	}
	spec, from := r.sandboxSpec(t.order.LivePolicy(), t.packages), r.cache.Source(remote, t.offer.Content)
	spec.Authority = t.offer.Authority
	t.box, t.dir = r.prebuilt.take(t.ctx, t.order, spec, from)
	if t.box == nil {
		if err := r.fillFolder(t, from); err != nil {
			return err
		}
		spec.Folders = t.dir.Folders()
		if t.box, err = r.sandboxes.New(spec); err != nil {
			return err
		}
	}
	t.logs, err = delivery.OpenLogs(t.dir.Path(""), t.echoes)
	return err
}

// sandboxSpec describes a sandbox, but for its folders.
func (r *runner) sandboxSpec(policy job.LivePolicy, packages *cache.Packages) sandbox.Spec {
	hosts := r.Identity.Addresses
	if c := r.session.Latest(); c != nil { // The host's names may not resolve when a job asks.
		hosts = append([]string{c.HostAddress()}, hosts...)
	}
	return sandbox.Spec{
		Software: packages.Software, Resources: policy.Resources, Network: policy.Network,
		Hosts: hosts, Unconfined: policy.Unconfined,
	}
}

// fillFolder gives t a working folder that holds its files, in its workspace if it has one.
func (r *runner) fillFolder(t *task, from *cache.Source) error {
	err := r.cache.Retry(func() (err error) {
		r.folders.Discard(t.dir)
		if t.dir, err = r.folders.New(); err != nil {
			return err
		}
		return t.fetch(from)
	})
	if err == nil && t.order.Workspace.IsSet() && t.order.Live.Action == "" {
		t.leaveWorkspace, err = r.folders.Enter(t.ctx, t.dir, t.order.Workspace.ID, t.offer.NewWorkspace)
	}
	if err != nil {
		return err
	}
	return t.dir.HandOver(t.order.Collect)
}

// fetch writes the order's files and its stdin into t's empty folder.
func (t *task) fetch(from *cache.Source) (err error) {
	if t.order.Live.Action.HasFiles() {
		index, err := workdir.ReadIndex(t.ctx, t.order.Program, from)
		if err != nil {
			return err
		}
		if err := t.dir.Fill(t.ctx, index, from); err != nil {
			return err
		}
	}
	if t.order.Stdin.Size == 0 {
		return nil
	}
	path := t.dir.Path("stdin")
	if err := from.WriteFile(t.ctx, path, t.order.Stdin); err != nil {
		return fmt.Errorf("stdin: %w", err)
	}
	t.stdin, err = os.Open(path)
	return cmp.Or(err, sandbox.Chown(path))
}

// execute runs a job that the host has allowed to start, and delivers it.
func (r *runner) execute(t *task, c *uplink.Control, resume wire.Resume) error {
	recordRun(r.Dir, t.id)
	if resume.Cancel {
		t.cancel()
	}
	go t.run(r.Identity.Name, resume.Room, r.hostFor(t, resume.Fenced))
	d := delivery.Delivery{
		Run: t.id, Claim: t.claim, Logs: t.logs, Ended: t.ended, Ending: &t.ending, Collect: t.collect,
		Reconnect: func() (delivery.Host, error) { return r.reconnect(t) }, Cancel: t.cancel, Logf: r.Logf,
	}
	err := d.Deliver(r.reportingProgress(r.links, t.id), c, resume)
	t.cancel() // If the host has given the run up, so do we.
	<-t.ended
	return err
}

// hostFor returns how a task's connections go through the host. Those of a live workspace outlast the task.
func (r *runner) hostFor(t *task, fenced bool) egress.Host {
	run, workspace := t.id, ""
	if t.order.Live.InSandbox() {
		run, workspace = "", t.order.Workspace.ID
	}
	connect := func(ctx context.Context, host string, port uint16) (*wire.Stream, wire.Connected, error) {
		return r.session.Relay(ctx, run, wire.Connect{Workspace: workspace, Host: host, Port: port})
	}
	return egress.Host{Fenced: fenced, Connect: connect}
}

// reconnect waits until there is a live connection.
func (r *runner) reconnect(t *task) (*uplink.Control, error) {
	ctx, giveUp := context.WithCancel(r.links)
	defer giveUp()
	if t.keyboard {
		go func() {
			<-t.ended
			time.AfterFunc(keyboardTimeout, giveUp)
		}()
	}
	return r.session.Await(ctx)
}

// close destroys all that was made for t.
func (r *runner) close(t *task) {
	t.stop(nil)
	t.box.Close()
	t.session.Release()
	if stream := t.stream.Load(); stream != nil {
		stream.Close()
	}
	t.packages.Close()
	if r.tasks.remove(t) {
		defer r.tasks.open.Done()
	}
	if t.leaveWorkspace != nil {
		t.leaveWorkspace()
	}
	t.closingBox.Wait()
	t.stdin.Close()
	t.logs.Close()
	if err := t.dir.Remove(); err != nil {
		r.Logf("run %s: %v", t.id, err)
	}
}
