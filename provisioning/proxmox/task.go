package proxmox

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"playpen/internal/protocol/text"
)

var (
	// UPID:node:PID:PSTART:START:type:id:user:
	taskID    = text.NewPattern(`^UPID:([A-Za-z0-9-]+):(?:[0-9A-Fa-f]+:){3}([^:]+):[^:]*:[^:]+:$`)
	succeeded = text.NewPattern(`^(OK|WARNINGS: \d+)$`)
)

// run starts a task, waits for it to succeed, and returns its type. HTTP 200
// says only that the task began.
func (c *client) run(ctx context.Context, path string, form url.Values) (string, error) {
	var id string
	if err := c.call(ctx, http.MethodPost, path, form, &id); err != nil {
		return "", err
	}
	return c.await(ctx, id)
}

// await waits for a task to succeed. It keeps waiting through an outage, since the task goes on regardless.
func (c *client) await(ctx context.Context, id string) (string, error) {
	m := taskID().FindStringSubmatch(id)
	if m == nil {
		return "", c.strange()
	}
	node, kind := m[1], m[2]
	last := "still running"
	for {
		var task struct{ Status, ExitStatus string }
		err := c.call(ctx, http.MethodGet, "/nodes/"+node+"/tasks/"+url.PathEscape(id)+"/status", nil, &task)
		var o outage
		switch {
		case err != nil && ctx.Err() != nil: // reported below
		case errors.As(err, &o):
			last = o.words
		case err != nil:
			return "", err
		case task.Status == "running":
			last = "still running"
		case task.Status != "stopped" || task.ExitStatus == "":
			return "", c.strange()
		case succeeded().MatchString(task.ExitStatus):
			return kind, nil
		default:
			return "", c.refused(c.clean(task.ExitStatus))
		}
		if !pause(ctx, c.timing.poll) {
			return "", fmt.Errorf("%w while waiting for task %s (%s); see the guest's Task History in Proxmox",
				ctx.Err(), c.clean(id), last)
		}
	}
}

// whenFree calls try with the guest's present place, again and again for as
// long as it fails because the guest is busy or has moved.
func (c *client) whenFree(ctx context.Context, try func(place) error) error {
	var busy error
	for {
		err := c.tryUnlocked(ctx, try, busy)
		switch {
		case says(err, saysBusy) || says(err, saysMoved):
			busy = err
		case err == nil || busy == nil || ctx.Err() == nil:
			return err
		}
		if !pause(ctx, c.timing.retry) {
			return fmt.Errorf("%w while the guest was busy: %w", ctx.Err(), busy)
		}
	}
}

// tryUnlocked calls try, unless busy is about a lock that is still held. Then it returns busy
// again, so that a long backup does not fill Proxmox's log with failed tasks.
func (c *client) tryUnlocked(ctx context.Context, try func(place) error, busy error) error {
	p, err := c.locate(ctx)
	if err != nil {
		return err
	}
	if says(busy, saysLocked) {
		s, err := c.state(ctx, p)
		if err != nil {
			return err
		}
		if saysBusy().MatchString("is locked (" + s.Lock + ")") {
			return busy
		}
	}
	return try(p)
}

// pause waits for d, and returns false if ctx has ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
