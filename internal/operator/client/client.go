// Package client is the one library that every front end calls. It packs and signs a job, submits and follows it,
// and lands and checks what came back.
package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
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

	ledger *openLedger
}

// An openLedger is the ledger once it has been used, and the file that it was opened from.
type openLedger struct {
	sync.Mutex
	open *ledger.Ledger
	file fs.FileInfo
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
	return &Client{Home: h, Socket: socket.Client(h.Socket()), Share: h.Share(), Bucket: results, ledger: new(openLedger)}
}

// Renewed returns a client that reads the settings anew, but saves opening the ledger again. Only c is to be closed.
func (c *Client) Renewed() *Client {
	renewed := New(c.Home)
	renewed.ledger = c.ledger
	return renewed
}

// Ledger opens the ledger at its first use, and again if its file has been replaced. A plain run never needs it.
func (c *Client) Ledger() (_ *ledger.Ledger, err error) {
	l := c.ledger
	l.Lock()
	defer l.Unlock()
	if l.open != nil {
		if file, _ := os.Stat(c.Home.Ledger()); os.SameFile(file, l.file) {
			return l.open, nil
		}
		l.open.Close()
	}
	l.open, err = ledger.OpenIn(c.Home)
	l.file, _ = os.Stat(c.Home.Ledger())
	return l.open, err
}

// Close closes the ledger. Only a program that makes many clients needs to call it.
func (c *Client) Close() {
	if c.ledger.open != nil {
		c.ledger.open.Close()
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
