package keys

import (
	"context"
	"errors"
	"fmt"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A resigner signs with the new key all that the old one signed and that machines may yet be given: every version
// of every name, and the queued runs. Pins stay as they are. Its exported fields are the report of a rotation.
type resigner struct {
	Fingerprint string   `json:"fingerprint"`
	Signed      []string `json:"signed"`
	// Skipped lists what the old key had not validly signed either.
	Skipped []job.Skipped `json:"skipped"`

	rotation home.Rotation
	share    share.Share
	ledger   *ledger.Ledger
}

// carryOut performs a rotation. It may be cut short at any point, and repeated.
// The caller holds the host's lock and has seized the share.
func carryOut(ctx context.Context, c *client.Client, rotation home.Rotation) (*resigner, error) {
	// What would stop the rotation halfway is found while the old key still works.
	versions, shareErr := c.Share.Versions()
	l, ledgerErr := c.Ledger()
	if err := errors.Join(shareErr, ledgerErr); err != nil {
		return nil, err
	}
	r := &resigner{
		Fingerprint: rotation.New.Public().Fingerprint(), Signed: []string{}, Skipped: []job.Skipped{},
		rotation: rotation, share: c.Share, ledger: l,
	}
	for _, step := range []func() error{
		rotation.Begin,
		func() error { return r.resignVersions(ctx, versions) },
		r.resignQueuedRuns,
		func() error { return Endorse(ctx, c.Share, rotation) },
		rotation.Finish,
	} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("%w; fix that, and run this again to finish the rotation", err)
		}
	}
	return r, nil
}

func (r *resigner) resignVersions(ctx context.Context, versions []share.Version) error {
	for _, v := range versions {
		if v.Kind == share.Rotations {
			continue
		}
		load := func() ([]byte, error) { return storage.ReadAll(ctx, r.share.Blobs(), v.Bundle, signing.MaxBundleSize) }
		store := func(bundle []byte) error { return r.share.Rebundle(ctx, v, bundle) }
		if err := r.resign(fmt.Sprintf("%s/%s", v.Kind, v.Pinned), v.Pinned.Pin, load, store); err != nil {
			return err
		}
	}
	return nil
}

func (r *resigner) resignQueuedRuns() error {
	runs, err := r.ledger.Runs.Unfinished()
	for _, run := range runs {
		if run.State != job.Queued {
			continue
		}
		load := func() ([]byte, error) { return r.ledger.Runs.Bundle(run.ID) }
		store := func(bundle []byte) error { return r.ledger.Runs.Rebundle(run.ID, bundle) }
		if err := r.resign("runs/"+run.ID, run.Statement, load, store); err != nil {
			return err
		}
	}
	return err
}

// resign replaces one bundle. It skips one that is missing, is damaged or does not verify.
func (r *resigner) resign(
	name string, pin storage.Digest, load func() ([]byte, error), store func([]byte) error,
) error {
	bundle, err := load()
	if err == nil {
		bundle, err = r.rotation.New.Resign(bundle, pin, r.rotation.Old, r.rotation.New.Public())
	} else if !storage.IsDamage(err) {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err == nil {
		r.Signed = append(r.Signed, name)
		return store(bundle)
	}
	r.Skipped = append(r.Skipped, job.Skipped{Path: name, Reason: err.Error()})
	return nil
}

// Endorse publishes the old key's statement that the new one replaces it. Machines follow that when they connect.
func Endorse(ctx context.Context, s share.Share, rotation home.Rotation) error {
	old := rotation.OldSigner
	if old == nil {
		return nil
	}
	bundle, pin, err := old.Sign(signing.Rotation{Next: rotation.New.Public()})
	if err != nil {
		return err
	}
	return s.Publish(ctx, share.Rotations, share.Name{Base: old.Public().ID(), Pin: pin}, bundle, storage.Ref{})
}
