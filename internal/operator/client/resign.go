package client

import (
	"context"
	"errors"
	"fmt"

	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// Resigned says what a new key has signed, and what it has not since the old one had not either.
type Resigned struct {
	Signed  []string      `json:"signed"`
	Skipped []job.Skipped `json:"skipped"`
}

// Resign signs with next all that old signed and that machines may yet be given: every version
// of every name, and the queued runs. Pins stay. It may be repeated. Seize the share first.
func (c *Client) Resign(ctx context.Context, old signing.PublicKey, next *signing.Signer) (Resigned, error) {
	r := Resigned{Signed: []string{}, Skipped: []job.Skipped{}}
	resign := func(name string, bundle []byte, err error, pin storage.Digest, store func([]byte) error) error {
		if err == nil {
			bundle, err = next.Resign(bundle, pin, old, next.Public())
		} else if !errors.As(err, new(*storage.MissingError)) && !errors.As(err, new(*storage.CorruptError)) {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err == nil {
			r.Signed = append(r.Signed, name)
			return store(bundle)
		}
		r.Skipped = append(r.Skipped, job.Skipped{Path: name, Reason: err.Error()})
		return nil
	}
	versions, err := c.Share.Versions()
	if err != nil {
		return r, err
	}
	for _, v := range versions {
		if v.Kind == share.Rotations {
			continue
		}
		bundle, err := storage.ReadAll(ctx, c.Share.Blobs(), v.Bundle, signing.MaxBundleSize)
		if err := resign(fmt.Sprintf("%s/%s", v.Kind, v.Pinned), bundle, err, v.Pinned.Pin, func(b []byte) error { return c.Share.Rebundle(ctx, v, b) }); err != nil {
			return r, err
		}
	}
	l, err := c.Ledger()
	if err != nil {
		return r, err
	}
	runs, err := l.Unfinished()
	for _, run := range runs {
		if run.State != job.Queued {
			continue
		}
		bundle, err := l.Bundle(run.ID)
		if err := resign("runs/"+run.ID, bundle, err, run.Statement, func(b []byte) error { return l.Rebundle(run.ID, b) }); err != nil {
			return r, err
		}
	}
	return r, err
}

// Endorse publishes old's word that next replaces it, which machines follow when they connect.
func (c *Client) Endorse(ctx context.Context, old *signing.Signer, next signing.PublicKey) error {
	bundle, pin, err := old.Sign(signing.Rotation{Next: next})
	if err != nil {
		return err
	}
	return c.Share.Publish(ctx, share.Rotations, share.Name{Base: old.Public().ID(), Pin: pin}, bundle, storage.Ref{})
}
