//go:build linux

package runner

import (
	"playpen/internal/machine/delivery"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// prepareLive is prepare for a job that has an action. Its files wait in its own folder until it may start.
func (r *runner) prepareLive(t *task, link *uplink.Link, remote storage.Source) (err error) {
	if err := r.fillFolder(t, r.cache.Source(remote, t.offer.Content)); err != nil {
		return err
	}
	build := func(policy job.LivePolicy, folders sandbox.Folders) (*sandbox.Sandbox, func(), error) {
		packages, err := r.cache.Packages(t.ctx, policy.Surroundings, link, r.sandboxes)
		if err != nil {
			return nil, nil, err
		}
		spec := r.sandboxSpec(policy, packages)
		spec.Folders, spec.Live, spec.Authority = folders, true, t.offer.Authority
		box, err := r.sandboxes.New(spec)
		if err != nil {
			packages.Close()
		}
		return box, packages.Close, err
	}
	if t.session, err = r.live.Open(t.ctx, t.order.Job, t.offer.NewWorkspace, build); err != nil {
		return err
	}
	t.logs, err = delivery.OpenLogs(t.dir.Path(""), t.echoes)
	return err
}

// openStream gives t a stream that ends with c. The host, too, ends its side when that connection is cut.
func (t *task) openStream(c *uplink.Control) {
	stream := wire.NewStream(t.id, func(m wire.Message) {
		if len(m.Data) > 0 {
			_ = c.Send(m)
		} else { // The end may be sent while a message from the host is being handled, which must not wait for the host.
			go func() { _ = c.Send(m) }()
		}
	})
	t.stream.Store(stream)
	go func() {
		select {
		case <-c.Done():
			stream.Close()
		case <-t.ctx.Done():
		}
	}()
}

func (r *runner) noteSandboxes() {
	select {
	case r.sandboxesChanged <- struct{}{}:
	default:
	}
}

// tellSandboxes keeps the host informed of which workspaces may have processes, so that it knows when a stop is done.
func (r *runner) tellSandboxes() {
	for {
		select {
		case <-r.links.Done():
			return
		case <-r.sandboxesChanged:
		}
		if c, err := r.session.Await(r.links); err == nil {
			_ = c.Send(wire.New(wire.OpSandboxes, "", wire.Workspaces{IDs: r.live.IDs()}))
		}
	}
}
