//go:build linux

package runner

import (
	"context"
	"io"

	"playpen/internal/machine/cache"
	"playpen/internal/protocol/job"
	"playpen/provisioning/qemu/guest"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// prepareWheels unpacks and compiles a wheel set before any job asks for it. It is verified as it is for a job.
func (p parts) prepareWheels(ctx context.Context, pinned string, from cache.Host) error {
	packages, err := p.cache.Packages(ctx, job.Surroundings{Wheels: pinned}, from, p.sandboxes)
	packages.Close()
	return err
}

// prepareUsualWheels does nothing while an earlier order is still being carried out.
func (r *runner) prepareUsualWheels(sets []string, from cache.Host) {
	if !r.preparing.TryLock() {
		return
	}
	defer r.preparing.Unlock()
	defer r.cache.TrimSoon()
	for _, pinned := range sets {
		if err := r.prepareWheels(r.jobs, pinned, from); err != nil && r.jobs.Err() == nil {
			r.Logf("cannot prepare the %v", err)
		}
	}
}

// prepareAsGuest takes a wheel set from the host of a VM that has yet to be saved.
func prepareAsGuest(ctx context.Context, o Options, set guest.WheelSet, content io.Reader) error {
	p, err := openParts(o, "")
	if err != nil {
		return err
	}
	for _, ref := range set.Content {
		if err := p.cache.Add(ctx, storage.Stream(io.LimitReader(content, ref.Size)), ref); err != nil {
			return err
		}
	}
	return p.prepareWheels(ctx, set.Pinned, handedIn{set})
}

// handedIn is a cache.Host for a set whose content is all in the cache. A job that uses the set later
// checks its signature again, with the key that the machine has pinned by then.
type handedIn struct{ set guest.WheelSet }

func (h handedIn) Package(share.Kind, share.Name) ([]byte, storage.Source, error) {
	return h.set.Bundle, nil, nil
}

func (h handedIn) Signers() []signing.PublicKey { return []signing.PublicKey{h.set.Signer} }
