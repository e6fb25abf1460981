package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/refusal"
	"playpen/storage"
)

// lockTimeout is how long a write waits for a process that holds the host's lock and does not answer.
const lockTimeout = time.Minute

// Apply changes the ledger. A running playpen-serve has acted on the change by the time that it returns.
// An empty change writes nothing, and shows ahead of long work whether a real one could be made.
func (c *Client) Apply(ctx context.Context, change ledger.Change) error {
	return write(ctx, c,
		func() error { return c.Socket.Apply(ctx, change) },
		func(l *ledger.Ledger) error { return l.Apply(change) })
}

// RemoveWorkspace destroys a workspace, stops its runs and frees its name.
// If playpen-serve is down, the workspace's machine is told when it next connects.
func (c *Client) RemoveWorkspace(ctx context.Context, name string) error {
	err := ledger.ErrNotFound
	if c.Home.Exists() {
		err = write(ctx, c,
			func() error { return c.Socket.RemoveWorkspace(ctx, name) },
			func(l *ledger.Ledger) error { return l.RemoveWorkspace(name) })
	}
	if errors.Is(err, ledger.ErrNotFound) {
		return refusal.NoSuchWorkspace.With(refusal.Fields{"workspace": name})
	}
	return err
}

// write keeps the ledger to one writer. It asks the server if one answers. Otherwise it
// takes the server's lock, so that none can start meanwhile, and writes directly.
func write(ctx context.Context, c *Client, ask func() error, direct func(*ledger.Ledger) error) error {
	for start := time.Now(); time.Since(start) < lockTimeout; time.Sleep(10 * time.Millisecond) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := ask(); !errors.Is(err, socket.ErrDown) {
			return err
		}
		// A server that is starting or stopping holds the lock without answering, and so does another command.
		if err := writeLocked(c, direct); !errors.Is(err, storage.ErrLocked) {
			return err
		}
	}
	return fmt.Errorf("`playpen keys rotate`, or a playpen-serve that does not answer, holds %s; "+
		"let it end or stop it, and try again", c.Home)
}

func writeLocked(c *Client, direct func(*ledger.Ledger) error) error {
	lock, err := storage.TryLock(string(c.Home))
	if err != nil {
		return err
	}
	defer lock.Close()
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	return direct(l)
}
