// Package client is the one library that every front end calls. It packs and signs a job, submits and follows it,
// and lands and checks what came back.
package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

// A Client works with one host. It is safe for concurrent use.
type Client struct {
	Home   home.Host
	Socket socket.Client
	Share  share.Share
	Bucket bucket.Store

	ledgerMu sync.Mutex
	ledger   *ledger.Ledger
}

// New returns the client of the host in that folder, which need not be set up yet.
func New(h home.Host) *Client {
	outside := sync.OnceValues(func() (*bucket.Service, error) {
		config, err := h.Config()
		if err != nil {
			return nil, err
		}
		settings, err := h.OutsideBucket(config)
		if err != nil {
			return nil, err
		}
		return bucket.NewService(bucket.Settings(settings))
	})
	results := bucket.Store{Dir: bucket.Dir(h.Bucket()), Outside: outside}
	return &Client{Home: h, Socket: socket.Client(h.Socket()), Share: h.Share(), Bucket: results}
}

// Ledger opens the ledger at its first use. A plain run never needs it.
func (c *Client) Ledger() (_ *ledger.Ledger, err error) {
	c.ledgerMu.Lock()
	defer c.ledgerMu.Unlock()
	if c.ledger == nil {
		c.ledger, err = ledger.OpenIn(c.Home)
	}
	return c.ledger, err
}

// Close closes the ledger. Only a program that makes many clients needs to call it.
func (c *Client) Close() {
	if c.ledger != nil {
		c.ledger.Close()
	}
}

// Find returns the run that a person means by an ID, the start of one, or "last".
func (c *Client) Find(name string) (job.Run, error) {
	l, err := c.Ledger()
	if err != nil {
		return job.Run{}, err
	}
	return l.Runs.Find(name)
}

// MachineNamed returns the name of a machine or a pool as the host spells it.
func (c *Client) MachineNamed(name string) (string, error) {
	if strings.EqualFold(name, job.LocalMachine) {
		return job.LocalMachine, nil
	}
	if err := c.Home.CheckSetUp(); err != nil {
		return "", err
	}
	l, err := c.Ledger()
	if err != nil {
		return "", err
	}
	plans, err := l.PlansFor(name)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return "", fmt.Errorf("no machine named %q has joined; "+
			"see `playpen machines`, or add it with `playpen invite NAME`", name)
	case err != nil:
		return "", err
	case strings.EqualFold(plans[0].Pool, name):
		return plans[0].Pool, nil
	}
	return plans[0].Machine, nil
}

// HoldShare keeps gc and a change of keys away while the caller looks things up in the share and builds on them.
// A host that is not set up has nothing to lose.
func (c *Client) HoldShare(ctx context.Context) (release func(), _ error) {
	if !c.Home.Exists() {
		return func() {}, nil
	}
	return c.Share.Hold(ctx)
}
