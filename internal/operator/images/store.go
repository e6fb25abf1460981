// Package images makes, signs and removes golden images, and makes rescue sticks.
package images

import (
	"context"
	"sync"
	"sync/atomic"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/provisioning"
	"playpen/storage"
	"playpen/storage/share"
)

// A newImage is an image that is about to be stored.
type newImage struct {
	client *client.Client
	name   string
	// machine is the only one that may read the image, if it is not empty.
	machine string
	// recipe is set if it was built.
	recipe *ledger.Recipe
	out    console.Printer
	bar    *progress.Bar
}

// prepare checks the name of a new image, and sets the host up if it is new too.
func prepare(c *client.Client, out console.Printer, name string) (*newImage, error) {
	err := c.Share.CheckNew(share.Images, name)
	if err == nil && !c.Home.Exists() {
		_, err = c.Home.Init(home.Network{})
	}
	return &newImage{client: c, name: name, out: out, bar: progress.New(out.Stderr)}, err
}

// say takes the progress bar off the screen, and prints a line.
func (n *newImage) say(format string, args ...any) {
	n.bar.Clear()
	n.out.Say(format, args...)
}

// store signs what fill adds to the host's share. The name moves to the new version only
// once all of it is durable, and every pool that follows the name can start from it.
func (n *newImage) store(
	ctx context.Context, fill func(provisioning.Sink) (*provisioning.Index, error),
) (none catalog.Summary, _ error) {
	defer n.bar.Clear()
	if err := checkOwner(n.client, n.name, n.machine); err != nil {
		return none, err
	}
	shared := n.client.Share
	release, err := shared.Hold(ctx)
	if err != nil {
		return none, err
	}
	defer release()
	signer, err := n.client.Home.Keys().Signer(home.SigningKey)
	if err != nil {
		return none, err
	}
	batch, err := shared.Blobs().Begin()
	if err != nil {
		return none, err
	}
	defer batch.Discard()
	index, err := fill(&rollingBatch{batch: batch})
	if err != nil {
		return none, err
	}
	if err := batch.Commit(); err != nil {
		return none, err
	}
	image := index.Image(n.name)
	image.For = n.machine
	bundle, pin, err := signer.Sign(image)
	if err != nil {
		return none, err
	}
	pinned := share.Name{Base: n.name, Pin: pin}
	stored := catalog.Summary{Image: image, Pinned: pinned.String()}
	old, err := shared.Lookup(share.Images, share.Name{Base: n.name})
	if err == nil && old.Pinned != pinned {
		stored.Replaced = old.Pinned.String()
		verified, err := provisioning.VerifyImage(bundle, pinned, signer.Public())
		if err != nil {
			return none, err
		}
		if err := n.tryOnPools(ctx, verified); err != nil {
			return none, err
		}
	}
	var change ledger.Change
	if n.machine != "" {
		change.Owners = []ledger.Ownership{{Pin: pin, Machine: n.machine}}
	}
	if n.recipe != nil {
		n.recipe.Image = pinned.String()
		change.Recipes = []ledger.Recipe{*n.recipe}
	}
	if n.machine != "" || n.recipe != nil {
		if err := n.client.Apply(ctx, change); err != nil {
			return none, err
		}
	}
	return stored, shared.Publish(ctx, share.Images, pinned, bundle, image.Index)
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
