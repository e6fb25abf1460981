// Package client is the operator's side of a run: it packs and signs a job, submits
// and follows it, and lands and checks what came back.
package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/api"
	"playpen/internal/job"
	"playpen/internal/ledger"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A Bucket reads the results of runs.
type Bucket interface {
	Objects(id string) (storage.Source, error)
	Receipt(ctx context.Context, id string, limit int64) ([]byte, error)
}

// A Client works with one host.
type Client struct {
	Socket api.Socket
	Share  share.Share
	Bucket Bucket
	// Ledger opens the ledger, which a plain run never needs.
	Ledger func() (*ledger.Ledger, error)
	// Home is the host's folder, into which no output may lead.
	Home string
	// Landed is a folder for the record of which files were put where.
	Landed string
	// Digests is as in Input.
	Digests string
	// StartHost, if set, starts playpen-serve when it is found not to be running.
	StartHost func(context.Context) error
}

// Job returns the statement of a new run of p.
func (p *Pack) Job(place job.Place) job.Job {
	return job.Job{ID: job.NewID(), Place: place, Script: p.script, Program: p.Program, Stdin: p.stdin}
}

// Submit stores p's content, signs j and queues it. Wait is as in job.Run.
func (c Client) Submit(ctx context.Context, signer *signing.Signer, p *Pack, j job.Job, wait time.Duration) error {
	bundle, _, err := signer.Sign(j)
	if err != nil {
		return err
	}
	release, err := c.Share.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := c.attend(j.ID); err != nil {
		return err
	}
	if err := p.store(ctx, c.Share); err != nil {
		return err
	}
	err = c.withHost(ctx, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		// Not cut short, or the caller could not know that there is a run to cancel.
		return c.Socket.Submit(context.WithoutCancel(ctx), bundle, wait, p.Index.Size()+p.stdin.Size+p.PackagesSize, j.Picked)
	})
	if errors.Is(err, api.ErrDown) { // It may have recorded the run, and ended before it could say so.
		if _, findErr := c.Find(j.ID); findErr == nil {
			return nil
		}
	}
	return err
}

// Place has the host choose the machine for a job that must be signed for one.
func (c Client) Place(ctx context.Context, need job.Need) (place job.Place, err error) {
	err = c.withHost(ctx, func() error {
		place, err = c.Socket.Place(ctx, need)
		return err
	})
	return place, err
}

// withHost makes a call, and starts the host for it if that is needed and allowed.
func (c Client) withHost(ctx context.Context, call func() error) error {
	for tries := 0; ; tries++ {
		err := call()
		// A server that was started on demand may be on its way out just now.
		if !errors.Is(err, api.ErrDown) || c.StartHost == nil || tries == 5 {
			return err
		}
		if err := c.StartHost(ctx); err != nil {
			return err
		}
	}
}

// Publish stores and signs p under name, and returns the name with its pin.
func (c Client) Publish(ctx context.Context, signer *signing.Signer, p *Pack, name string) (share.Name, error) {
	pinned := share.Name{Base: name}
	if err := c.Share.CheckNew(share.Scripts, name); err != nil {
		return pinned, err
	}
	bundle, pin, err := signer.Sign(job.Script{Name: name, Program: p.Program})
	if err != nil {
		return pinned, err
	}
	if err := p.store(ctx, c.Share); err != nil {
		return pinned, err
	}
	pinned.Pin = pin
	return pinned, c.Share.Publish(ctx, share.Scripts, pinned, bundle, p.Program.Index)
}

// Script returns a published script, verified.
func (c Client) Script(ctx context.Context, name share.Name, trusted signing.PublicKey) (v signing.Verified[job.Script], _ error) {
	item, err := c.Share.Lookup(share.Scripts, name)
	if errors.Is(err, share.ErrNotFound) {
		if _, err := c.Share.Lookup(share.Scripts, share.Name{Base: name.Base}); err == nil {
			return v, fmt.Errorf("wrong pin: no published version of %s is sha256:%s; `playpen scripts` shows the current one", name.Base, name.Pin)
		}
		return v, fmt.Errorf("no script named %s is published; `playpen scripts` shows what is", name.Base)
	} else if err != nil {
		return v, err
	}
	bundle, err := storage.ReadAll(ctx, c.Share.Blobs(), item.Bundle, signing.MaxBundleSize)
	if err != nil {
		return v, fmt.Errorf("script %s: the bundle with its signed statement: %w; publish it again", name.Base, err)
	}
	if !name.IsPinned() {
		name = item.Pinned
	}
	return job.VerifyScript(bundle, name, trusted)
}
