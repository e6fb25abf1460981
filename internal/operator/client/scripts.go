package client

import (
	"context"
	"errors"
	"fmt"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A Publication is a script that has just been published.
type Publication struct {
	Pinned  share.Name
	Program job.Program
	// Notes are as in a Pack.
	Notes []string
}

// Publish signs what r describes, and serves it under that name.
func Publish(ctx context.Context, c *Client, r Request, name string) (Publication, error) {
	if err := c.Share.CheckNew(share.Scripts, name); err != nil {
		return Publication{}, err
	}
	d, err := c.Prepare(ctx, r)
	if err != nil {
		return Publication{}, err
	}
	defer d.Close()
	signer, err := c.Home.Keys().Signer(home.SigningKey)
	if err != nil {
		return Publication{}, err
	}
	bundle, pin, err := signer.Sign(job.Script{Name: name, Program: d.Program})
	if err != nil {
		return Publication{}, err
	}
	remember, err := d.store(ctx, c.Share)
	if err != nil {
		return Publication{}, err
	}
	remember()
	published := Publication{Pinned: share.Name{Base: name, Pin: pin}, Program: d.Program, Notes: d.Notes}
	return published, c.Share.Publish(ctx, share.Scripts, published.Pinned, bundle, d.Program.Index)
}

// Script returns a published script, verified.
func Script(ctx context.Context, c *Client, name share.Name) (v signing.Verified[job.Script], _ error) {
	if err := c.Home.CheckSetUp(); err != nil {
		return v, err
	}
	trusted, err := c.Home.Keys().PublicKey(home.SigningKey)
	if err != nil {
		return v, err
	}
	item, err := c.Share.Lookup(share.Scripts, name)
	if errors.Is(err, share.ErrNotFound) {
		if _, err := c.Share.Lookup(share.Scripts, share.Name{Base: name.Base}); err == nil {
			return v, fmt.Errorf("wrong pin: no published version of %s is sha256:%s; "+
				"`playpen scripts` shows the current one", name.Base, name.Pin)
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
