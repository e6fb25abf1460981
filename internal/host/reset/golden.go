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

// checkWasReset returns an error if the last run that a returning runner remembers began after
// its baseline was made. This catches a mistake, such as the wrong VM or a restore that was
// left out. A hostile runner would simply lie.
func (ms *Machines) checkWasReset(ctx context.Context, plan ledger.Plan, lastRun string) error {
	const unknown = "the host cannot tell whether it was reset (%w); fix that"
	started, err := ms.Ledger.Runs.StartOf(lastRun)
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	} else if err != nil {
		return fmt.Errorf(unknown, err)
	}
	golden, err := ms.newestGolden(ctx, plan)
	if err != nil {
		return fmt.Errorf(unknown, err)
	}
	if !started.After(golden) {
		return nil
	}
	return fmt.Errorf("its runner still remembers run %s, so it was not reset; %s, or if its baseline is newer than "+
		"that run, say so with `playpen-reimage setup --new-baseline %s`", lastRun, redo(plan), plan.Machine)
}

// redo says what to do about a machine that was not put back.
func redo(plan ledger.Plan) string {
	if plan.Driver == ledger.ManualDriver {
		return "restore it"
	}
	return "check that the driver acts on this machine"
}

// explainEarlierKey returns an error if, in place of its golden key, a key of a machine's earlier life has turned up.
func (ms *Machines) explainEarlierKey(plan ledger.Plan) error {
	keys, err := ms.Ledger.Members.KeysOf(plan.Machine)
	if err != nil || keys.TriedFrom == "" || keys.Working != nil {
		return err
	}
	return fmt.Errorf("its golden key did not connect, and a key from before the reset tried to, from %s; %s; or, %s",
		keys.TriedFrom, redo(plan), keys.WayBack(plan.Machine))
}

// newestGolden returns when the newest state that a reset may bring the machine to was
// made. It is zero if no such state is known that could remember a run.
func (ms *Machines) newestGolden(ctx context.Context, plan ledger.Plan) (time.Time, error) {
	newest := plan.Baseline
	if plan.Driver == ledger.ManualDriver {
		// Setting this driver up takes no snapshot, so only the owner's word counts.
		newest = plan.Accepted
	}
	versions, err := ms.Share.VersionsOf(share.Images)
	if err != nil {
		return newest, err
	}
	for _, item := range versions {
		machine, captured, err := ms.describeImage(ctx, item)
		if err != nil {
			// It cannot be restored, and must not hold up the resets of other machines.
			ms.Logf("cannot read the image %s: %v", item.Pinned, err)
			continue
		}
		built, err := ms.Ledger.IsBuilt(item.Index.Digest)
		if err != nil {
			return newest, err
		}
		if !built && strings.EqualFold(machine, plan.Machine) {
			newest = later(newest, captured)
		}
	}
	return newest, nil
}

// describeImage returns the machine that an image belongs to, if any, and when it was made.
func (ms *Machines) describeImage(ctx context.Context, item share.Item) (string, time.Time, error) {
	blobs := ms.Share.Blobs()
	bundle, err := storage.ReadAll(ctx, blobs, item.Bundle, signing.MaxBundleSize)
	if err != nil {
		return "", time.Time{}, err
	}
	image, err := signing.Verify[provisioning.Image](bundle, ms.Trusted)
	if err != nil {
		return "", time.Time{}, err
	}
	// The index is written at the end of a capture. The bundle is written again when the key is rotated.
	index, err := os.Stat(blobs.Path(item.Index.Digest))
	if err != nil {
		return "", time.Time{}, err
	}
	owner, err := ms.Ledger.OwnerOf(image.Pin(), image.Predicate().For)
	return owner, index.ModTime(), err
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
