package proxmox

import (
	"context"
	"errors"
	"fmt"
)

func (c *client) reset(ctx context.Context) error {
	if err := c.whenFree(ctx, func(p place) error { return c.rollBack(ctx, p) }); err != nil {
		return fmt.Errorf("cannot roll guest %d back to %s: %w", c.guest.VMID, c.guest.Snapshot, err)
	}
	if err := c.whenFree(ctx, func(p place) error { return c.start(ctx, p) }); err != nil {
		return fmt.Errorf("guest %d was rolled back but not started: %w", c.guest.VMID, err)
	}
	return nil
}

// rollBack leaves out start=1, which starts the guest in a task whose ID and
// outcome are thrown away.
func (c *client) rollBack(ctx context.Context, p place) error {
	_, err := c.run(ctx, p.path()+"/snapshot/"+c.guest.Snapshot+"/rollback", nil)
	r, refused := errors.AsType[refusal](err)
	if refused && !says(err, saysBusy) && !says(err, saysLocked) {
		// A failure in a volume leaves a lock that Proxmox's words do not mention.
		if s, err := c.state(ctx, p); err == nil && s.Lock == "rollback" {
			return refusal{r.words, "repair the storage and, " + c.unlock(p.tool())}
		}
	}
	return err
}

func (c *client) start(ctx context.Context, p place) error {
	// A snapshot with RAM resumes by itself.
	if s, err := c.state(ctx, p); err != nil || s.Status == "running" {
		return err
	}
	kind, err := c.run(ctx, p.path()+"/status/start", nil)
	if err != nil && !says(err, saysRunning) {
		return err
	}
	if kind == "hastart" {
		return c.awaitHA(ctx)
	}
	if s, err := c.state(ctx, p); err != nil || s.Status == "running" {
		return err
	}
	return errors.New("it stopped again at once; start it in Proxmox and watch its console")
}

// awaitHA waits for the HA manager to act on a request to start, which it may
// do on another node.
func (c *client) awaitHA(ctx context.Context) error {
	for {
		var s state
		p, err := c.locate(ctx)
		if err == nil {
			s, err = c.state(ctx, p)
		}
		switch {
		case err == nil && s.Status == "running":
			return nil
		case err != nil && ctx.Err() == nil && !says(err, saysMoved) && !errors.As(err, new(outage)):
			return err
		case !pause(ctx, c.timing.poll):
			return fmt.Errorf("%w while waiting for the HA manager; see `ha-manager status` on Proxmox", ctx.Err())
		}
	}
}
