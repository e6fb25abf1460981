package main

import (
	"context"
	"sync"
	"sync/atomic"

	"playpen/internal/cli/home"
	"playpen/provisioning"
	"playpen/storage"
	"playpen/storage/share"
)

// hostFor returns the host that is to store an image of that name, and sets it up if it is new.
func hostFor(name string) (home.Host, error) {
	host, err := home.FindHost()
	if err == nil {
		err = host.Share().CheckNew(share.Images, name)
	}
	if err == nil && !host.Exists() {
		_, err = host.Init(home.Network{})
	}
	return host, err
}

// store signs what fill adds to the host's share, as an image for machine, which may
// be empty. The name moves only once all is durable, and any pool that follows it can start from it.
func store(
	ctx context.Context, host home.Host, name, machine string,
	say func(format string, args ...any), fill func(provisioning.Sink) (*provisioning.Index, error),
) (summary, error) {
	if err := checkOwner(host, name, machine); err != nil {
		return summary{}, err
	}
	release, err := host.Share().Hold(ctx)
	if err != nil {
		return summary{}, err
	}
	defer release()
	signer, err := host.Signer(home.SigningKey)
	if err != nil {
		return summary{}, err
	}
	batch, err := host.Share().Blobs().Begin()
	if err != nil {
		return summary{}, err
	}
	defer batch.Discard()
	index, err := fill(&rollingBatch{batch: batch})
	if err != nil {
		return summary{}, err
	}
	if err := batch.Commit(); err != nil {
		return summary{}, err
	}
	image := index.Image(name)
	image.For = machine
	bundle, pin, err := signer.Sign(image)
	if err != nil {
		return summary{}, err
	}
	pinned := share.Name{Base: name, Pin: pin}
	stored := summary{Image: image, Pinned: pinned.String()}
	if old, err := host.Share().Lookup(share.Images, share.Name{Base: name}); err == nil && old.Pinned != pinned {
		stored.Replaced = old.Pinned.String()
		verified, err := provisioning.VerifyImage(bundle, pinned, signer.Public())
		if err != nil {
			return summary{}, err
		}
		if err := tryOnPools(ctx, host, verified, say); err != nil {
			return summary{}, err
		}
	}
	return stored, host.Share().Publish(ctx, share.Images, pinned, bundle, image.Index)
}

// A rollingBatch commits now and then, which bounds its memory and lets a capture
// that was cut short be of use to the next.
type rollingBatch struct {
	batch *storage.Batch
	mu    sync.RWMutex
	added atomic.Int64
}

func (r *rollingBatch) AddBytes(ctx context.Context, data []byte) (storage.Ref, error) {
	r.mu.RLock()
	ref, err := r.batch.AddBytes(ctx, data)
	r.mu.RUnlock()
	if err == nil && r.added.Add(1)%4096 == 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		err = r.batch.Commit()
	}
	return ref, err
}
