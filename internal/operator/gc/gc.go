// Package gc reclaims the space in a host's folder, beside whatever else is using it.
package gc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/share"
)

// Options say where a host keeps things, and what to remove.
type Options struct {
	Ledger *ledger.Ledger
	Share  share.Share
	// Drop removes a run's objects from the bucket.
	Drop func(id string) error
	// InUse says whether someone is still reading or adding to a run that has ended.
	InUse func(job.Run) (bool, error)

	Home, Spool, Landed string
	// Drafts lists more folders that may hold drafts, at any depth.
	Drafts []string

	// Before is when a run must have ended to be removed. The zero time removes none.
	Before time.Time
	DryRun bool
	// Waiting is called if the share stays in use for a while.
	Waiting func()
}

// A Tally counts things and their size.
type Tally struct {
	Count int   `json:"count"`
	Bytes int64 `json:"bytes"`
}

func (t *Tally) add(bytes int64) { t.Count, t.Bytes = t.Count+1, t.Bytes+bytes }

// A Report says what was removed, or would be.
type Report struct {
	Runs      Tally `json:"runs"`
	Content   Tally `json:"content"`
	Leftovers Tally `json:"leftovers"`
	// Kept is the runs that stay, and the size of their results.
	Kept Tally `json:"kept"`
}

type collector struct {
	Options
	Report
	// expired has the runs that a dry run would have removed.
	expired map[string]bool
}

// Collect removes the runs that are old enough, then the content that no name and no
// remaining run needs, and what interrupted commands left. It may be cut short at any
// point and run again. Only one may run at a time. The Report holds even with an error.
func Collect(ctx context.Context, o Options) (Report, error) {
	c := &collector{Options: o, expired: map[string]bool{}}
	// Leftovers go first, as the ledger cannot be written on a full disk.
	err := errors.Join(c.sweepLeftovers(), c.expire(ctx), c.sweepShare(ctx))
	return c.Report, err
}

// expire removes a run's objects before its record, so that none is left with no record to find it by.
func (c *collector) expire(ctx context.Context) error {
	if c.Before.IsZero() {
		return nil
	}
	var dropped []string
	forget := func() error {
		defer func() { dropped = nil }()
		return c.Ledger.Forget(dropped...)
	}
	_, err := c.Ledger.Walk(0, func(run job.Run) error {
		if !run.State.Final() || !run.Finished.Before(c.Before) {
			return ctx.Err()
		}
		if inUse, err := c.InUse(run); err != nil || inUse {
			return err
		}
		if c.DryRun {
			c.expired[run.ID] = true
		} else if err := c.Drop(run.ID); err != nil {
			return fmt.Errorf("cannot remove the results of run %s: %w", run.ID, err)
		} else {
			dropped = append(dropped, run.ID)
		}
		if c.Runs.add(run.StoredBytes); len(dropped) == 256 {
			return forget()
		}
		return ctx.Err()
	})
	return errors.Join(err, forget())
}

// sweepShare does most of its reading before it seizes the share, and then only what is new.
func (c *collector) sweepShare(ctx context.Context) error {
	m := &marker{collector: c, needed: map[storage.Digest]bool{}, read: map[storage.Ref]bool{}}
	if err := m.mark(ctx); err != nil {
		return err
	}
	release, err := c.Share.Seize(ctx, c.Waiting)
	if err != nil {
		return err
	}
	defer release()
	if err := m.mark(ctx); err != nil {
		return err
	}
	blobs, leftovers, err := c.Share.Garbage(func(d storage.Digest) bool { return m.needed[d] })
	if err != nil {
		return err
	}
	return errors.Join(c.remove(&c.Leftovers, leftovers...), c.remove(&c.Content, blobs...), c.sweepBuilds())
}
