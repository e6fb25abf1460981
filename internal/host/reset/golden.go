package reset

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// Golden knows when the machines' golden states were made.
type Golden struct {
	Ledger  *ledger.Ledger
	Share   share.Share
	Trusted signing.PublicKey
	Logf    func(format string, args ...any)
}

// check returns an error if the last run that a returning runner remembers began after
// its golden state was made. This catches a mistake, such as the wrong VM or a restore that was
// left out. A hostile runner would simply lie.
func (g Golden) check(ctx context.Context, plan ledger.Plan, history ledger.Wear, lastRun string) error {
	const unknown = "the host cannot tell whether it was reset (%w); mend that"
	started, err := g.Ledger.StartOf(lastRun)
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	} else if err != nil {
		return fmt.Errorf(unknown, err)
	}
	golden, err := g.newest(ctx, plan, history)
	if err != nil {
		return fmt.Errorf(unknown, err)
	}
	if !started.After(golden) {
		return nil
	}
	next := "check that the driver acts on this machine"
	if plan.Driver == ledger.ManualDriver {
		next = "restore it"
	}
	return fmt.Errorf("its runner still remembers run %s, so it was not reset; %s, or if its golden state "+
		"is newer than that run, say so with `playpen-reimage setup --new-baseline %s`", lastRun, next, plan.Machine)
}

// newest returns when the newest state that a reset may bring the machine to was
// made. It is zero if no such state is known that could remember a run.
func (g Golden) newest(ctx context.Context, plan ledger.Plan, history ledger.Wear) (time.Time, error) {
	images, err := g.images(ctx)
	if err != nil {
		return time.Time{}, err
	}
	var own, generic time.Time
	hasOwn := false
	for _, image := range images {
		switch {
		case strings.EqualFold(image.machine, plan.Machine):
			own, hasOwn = later(own, image.captured), true
		case image.machine == "":
			generic = later(generic, image.captured)
		}
	}
	switch {
	case plan.Driver != ledger.ManualDriver:
		return later(own, plan.Baseline), nil
	case hasOwn: // These are what its rescue stick restores, whenever it was set up.
		return later(own, plan.Accepted), nil
	default: // Its disk may have been captured and restored on the host.
		return later(history.BeforeTakeover(generic), plan.Baseline), nil
	}
}

// A goldenImage is one version of an image in the share.
type goldenImage struct {
	// machine is the one that it is for, if any.
	machine string
	// captured is zero for an image that was built.
	captured time.Time
}

func (g Golden) images(ctx context.Context) ([]goldenImage, error) {
	versions, err := g.Share.VersionsOf(share.Images)
	if err != nil {
		return nil, err
	}
	var images []goldenImage
	for _, item := range versions {
		image, err := g.describe(ctx, item)
		if err != nil {
			// It cannot be restored, and must not hold up the resets of other machines.
			g.Logf("cannot read the image %s: %v", item.Pinned, err)
			continue
		}
		built, err := g.Ledger.IsBuilt(item.Index.Digest)
		if err != nil {
			return nil, err
		}
		if built {
			image.captured = time.Time{}
		}
		images = append(images, image)
	}
	return images, nil
}

func (g Golden) describe(ctx context.Context, item share.Item) (goldenImage, error) {
	blobs := g.Share.Blobs()
	bundle, err := storage.ReadAll(ctx, blobs, item.Bundle, signing.MaxBundleSize)
	if err != nil {
		return goldenImage{}, err
	}
	image, err := signing.Verify[provisioning.Image](bundle, g.Trusted)
	if err != nil {
		return goldenImage{}, err
	}
	// The index is written at the end of a capture. The bundle is written again when the key is rotated.
	index, err := os.Stat(blobs.Path(item.Index.Digest))
	if err != nil {
		return goldenImage{}, err
	}
	return goldenImage{machine: image.Predicate().For, captured: index.ModTime()}, nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
