// Package gc reclaims the space in a host's folder, while other commands go on using it.
package gc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// forgetBatch is how many runs are removed from the ledger in one write.
const forgetBatch = 256

// Options say what to remove.
type Options struct {
	// Before is when a run must have ended, or an old version of an image been replaced, to be removed.
	// The zero time removes none.
	Before time.Time `json:"-"`
	DryRun bool      `json:"dry_run"`
}

// A tally counts things and their size.
type tally struct {
	Count int   `json:"count"`
	Bytes int64 `json:"bytes"`
}

func (t *tally) add(bytes int64) { t.Count, t.Bytes = t.Count+1, t.Bytes+bytes }

// A collector is one collection. Its exported fields are the report of what was removed, or would be.
type collector struct {
	Options
	Bytes     int64 `json:"bytes"`
	Runs      tally `json:"runs"`
	Content   tally `json:"content"`
	Leftovers tally `json:"leftovers"`
	// Images has the pinned names of the old versions of images, whose bytes count as Content.
	Images []string `json:"images"`
	// Kept is the runs that stay, and the size of their results.
	Kept tally `json:"kept"`

	client *client.Client
	// ledger is only read. Changes go through the client.
	ledger *ledger.Ledger
	out    console.Printer
	// expired has the runs that a dry run would have removed.
	expired map[string]bool
}

// Collect removes the runs that are old enough, then the content that no name and no remaining run needs, and what
// interrupted commands left. It may be cut short at any point and run again. It reports what it did, even if it fails.
func Collect(ctx context.Context, host *client.Client, out console.Printer, o Options) error {
	if _, err := host.Home.Config(); err != nil { // A newer folder may hold what we would take for garbage.
		return err
	}
	l, err := host.Ledger()
	if err != nil {
		return err
	}
	lock, err := Lock(ctx, host, out)
	if err != nil {
		return err
	}
	defer lock.Close()
	c := &collector{Options: o, client: host, ledger: l, out: out, expired: map[string]bool{}, Images: []string{}}
	// Leftovers go first, as the ledger cannot be written on a full disk.
	err = errors.Join(c.sweepLeftovers(), c.expire(ctx), c.sweepShare(ctx))
	c.Bytes = c.Runs.Bytes + c.Content.Bytes + c.Leftovers.Bytes
	reportErr := out.Report(c, "%s", c.summary())
	earlier := host.Bucket.Earlier()
	if c.Runs.Count > 0 && len(earlier) > 0 {
		out.Say("results in %s are not deleted, though their runs are counted; gc "+
			"deletes only in the bucket that config.toml names",
			strings.Join(earlier, " and "))
	}
	if err == nil && o.Before.IsZero() && c.Kept.Count > 0 && !out.AsJSON {
		out.Say("kept %s with %s of results; --older-than 30d removes old ones",
			text.Count(c.Kept.Count, "run"), text.Size(c.Kept.Bytes))
	}
	return errors.Join(err, reportErr)
}

func (c *collector) summary() string {
	var parts []string
	nouns := []string{"run", "unused file", "leftover"}
	for i, t := range []tally{c.Runs, c.Content, c.Leftovers} {
		if t.Count > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", text.Count(t.Count, nouns[i]), text.Size(t.Bytes)))
		}
	}
	if len(c.Images) > 0 {
		parts = append(parts, text.Count(len(c.Images), "old image version"))
	}
	switch {
	case len(parts) == 0:
		return "nothing to remove"
	case c.DryRun:
		return fmt.Sprintf("would free %s: %s", text.Size(c.Bytes), strings.Join(parts, ", "))
	}
	return fmt.Sprintf("freed %s: %s", text.Size(c.Bytes), strings.Join(parts, ", "))
}

// Lock waits for any other collection or rotation of keys to end, and keeps them out until it is closed.
func Lock(ctx context.Context, c *client.Client, out console.Printer) (io.Closer, error) {
	blobs := string(c.Share.Blobs())
	if err := storage.MakeDir(blobs); err != nil {
		return nil, err
	}
	return storage.Lock(ctx, blobs, false, func() { out.Say("waiting for another `playpen gc` or `playpen keys rotate`") })
}

// SeizeShare waits until no other command uses the share, and keeps them out until release is called.
func SeizeShare(ctx context.Context, c *client.Client, out console.Printer) (release func(), _ error) {
	waiting := func() { out.Say("waiting for a command that is adding to the share, or restoring from it") }
	return c.Share.Seize(ctx, waiting)
}

// expire removes a run's objects before its record, so that no object is left without a record to find it by.
func (c *collector) expire(ctx context.Context) error {
	if c.Before.IsZero() {
		return nil
	}
	var dropped []string
	forget := func() error {
		if c.DryRun {
			return nil
		}
		defer func() { dropped = nil }()
		return c.client.Apply(context.WithoutCancel(ctx), ledger.Change{Forget: dropped})
	}
	// An empty change shows whether the server takes changes, before any result is deleted.
	if err := forget(); err != nil {
		return err
	}
	_, err := c.ledger.Runs.Walk(0, func(run job.Run) error {
		if !run.State.Final() || !run.Finished.Before(c.Before) {
			return ctx.Err()
		}
		if inUse, err := c.inUse(ctx, run); err != nil || inUse {
			return err
		}
		if c.DryRun {
			c.expired[run.ID] = true
		} else if err := c.client.Bucket.Drop(run.ID); err != nil {
			return fmt.Errorf("cannot remove the results of run %s: %w", run.ID, err)
		} else {
			dropped = append(dropped, run.ID)
		}
		c.Runs.add(run.StoredBytes)
		if len(dropped) == forgetBatch {
			return forget()
		}
		return ctx.Err()
	})
	return errors.Join(err, forget())
}

// inUse reports whether a command is still waiting for a run, or the run was lost and its machine may be
// delivering it now.
func (c *collector) inUse(ctx context.Context, run job.Run) (bool, error) {
	if run.Open() {
		status, err := c.client.Socket.Status(ctx)
		unknown := err != nil && !errors.Is(err, socket.ErrDown)
		if unknown || status.Machines[run.Machine] == job.Busy {
			return true, err
		}
	}
	return c.client.Attended(run.ID)
}

// sweepShare does most of its reading before it seizes the share, and then only what is new.
func (c *collector) sweepShare(ctx context.Context) error {
	m := &marker{collector: c, needed: map[storage.Digest]bool{}, read: map[storage.Ref]bool{}}
	if err := m.mark(ctx); err != nil {
		return err
	}
	release, err := SeizeShare(ctx, c.client, c.out)
	if err != nil {
		return err
	}
	defer release()
	if err := m.mark(ctx); err != nil {
		return err
	}
	if err := errors.Join(m.forgetReleased(), m.forgetOutdated(ctx)); err != nil {
		return err
	}
	blobs, leftovers, err := c.client.Share.Garbage(func(d storage.Digest) bool { return m.needed[d] })
	if err != nil {
		return err
	}
	return errors.Join(c.remove(&c.Leftovers, leftovers...), c.remove(&c.Content, blobs...), c.sweepBuilds())
}
