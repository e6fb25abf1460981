package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"playpen/internal/home"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A summary is an image as capture and list report it.
type summary struct {
	provisioning.Image
	Pinned string `json:"pinned"`
	// Error says why list could not verify it.
	Error string `json:"error,omitempty"`
}

// store captures source into the host's share. The name moves only once all is durable.
func store(ctx context.Context, host home.Host, name, source string, o provisioning.CaptureOptions) (summary, error) {
	signer, err := host.Signer(home.SigningKey)
	if err != nil {
		return summary{}, err
	}
	batch, err := host.Share().Blobs().Begin()
	if err != nil {
		return summary{}, err
	}
	defer batch.Discard()
	index, err := provisioning.Capture(ctx, &rollingBatch{batch: batch}, source, o)
	if err != nil {
		return summary{}, err
	}
	if err := batch.Commit(); err != nil {
		return summary{}, err
	}
	image := index.Image(name)
	bundle, pin, err := signer.Sign(image)
	if err != nil {
		return summary{}, err
	}
	pinned := share.Name{Base: name, Pin: pin}
	return summary{Image: image, Pinned: pinned.String()}, host.Share().Publish(ctx, share.Images, pinned, bundle, image.Index)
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

// openImage verifies NAME or NAME@sha256:HEX in the host's share, and says where its content is.
func openImage(ctx context.Context, arg string) (image signing.Verified[provisioning.Image], _ storage.Source, _ error) {
	name, err := share.ParseName(arg)
	if err != nil {
		return image, nil, err
	}
	host, err := home.FindHost()
	if err != nil {
		return image, nil, err
	}
	item, err := host.Share().Lookup(share.Images, name)
	if err != nil {
		return image, nil, withListHint(host, arg, err)
	}
	key, err := host.PublicKey(home.SigningKey)
	if err != nil {
		return image, nil, err
	}
	blobs := host.Share().Blobs()
	bundle, err := storage.ReadAll(ctx, blobs, item.Bundle, signing.MaxBundleSize)
	if err == nil {
		image, err = signing.Verify[provisioning.Image](bundle, key)
	}
	if err == nil {
		err = name.Check(image.Predicate().Name, image.Pin())
	}
	if err != nil {
		return image, nil, fmt.Errorf("cannot trust the image %s: %w; capture it again", name.Base, err)
	}
	return image, blobs, nil
}

// withListHint names the home, because sudo tends to change it.
func withListHint(host home.Host, name string, err error) error {
	if errors.Is(err, share.ErrNotFound) {
		return fmt.Errorf("there is no image %s in %s; see `playpen-reimage list`", name, host)
	}
	return err
}
