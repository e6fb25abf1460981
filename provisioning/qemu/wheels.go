package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"playpen/provisioning/driver"
	"playpen/provisioning/qemu/guest"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

const (
	// wheelsName lists the sets that a template was offered. One whose image cannot prepare any has no such file.
	wheelsName = "wheels"
	// maxPrepared is how many bytes of wheels go into a template. They enlarge the memory that each VM has to load.
	maxPrepared = 512 << 20
)

// errUnprepared says that the guest booted, but did not get through its wheel sets.
var errUnprepared = errors.New("cannot prepare the wheel sets in the saved VM")

// usualWheels returns as many of the pool's usual sets as go into a template. It passes over one that it cannot read.
func usualWheels(ctx context.Context, usual driver.Wheels) (sets []guest.WheelSet) {
	room := int64(maxPrepared)
	for _, name := range usual.Names {
		item, err := usual.Share.Lookup(share.Wheels, share.Name{Base: name})
		if err != nil {
			continue
		}
		bundle, bundleErr := storage.ReadAll(ctx, usual.Share.Blobs(), item.Bundle, signing.MaxBundleSize)
		index, indexErr := tree.Read(ctx, usual.Share.Blobs(), item.Index)
		if bundleErr != nil || indexErr != nil || index.Size() > room {
			continue
		}
		set := guest.WheelSet{Pinned: item.Pinned.String(), Bundle: bundle, Signer: usual.Signer}
		set.Content = []storage.Ref{item.Index}
		for _, e := range index.Entries() {
			set.Content = append(set.Content, e.Content)
		}
		sets, room = append(sets, set), room-index.Size()
	}
	return sets
}

// versionOf changes with a set's content, and when it is signed again.
func versionOf(set guest.WheelSet) string { return storage.RefOf(set.Bundle).Digest.String() }

// lacksWheels reports whether a template has to be made again for a set that it was never offered.
func (o options) lacksWheels(t template) bool {
	offered, err := storage.ReadFile(filepath.Join(t.dir, wheelsName), 4096)
	for _, set := range o.Wheels {
		if err == nil && !strings.Contains(string(offered), versionOf(set)) {
			return true
		}
	}
	return false
}

// recordWheels notes the sets even if they could not be prepared, so that this is not tried at every reset.
func (o options) recordWheels(dir string) error {
	var offered []byte
	for _, set := range o.Wheels {
		offered = fmt.Appendln(offered, versionOf(set))
	}
	return storage.WriteFile(filepath.Join(dir, wheelsName), offered, 0o600)
}

// prepareWheels has a guest that has just booted unpack and compile the sets, which each VM would otherwise do again.
// It leaves ctx the time for another boot, without them.
func (o options) prepareWheels(ctx context.Context, p *process, bootTook time.Duration) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		late := errors.New("it takes too long; give the pool a longer --timeout")
		ctx, cancel = context.WithDeadlineCause(ctx, deadline.Add(-2*bootTook-20*time.Second), late)
		defer cancel()
	}
	err := p.drive(ctx, func() error {
		for _, set := range o.Wheels {
			name, _, _ := strings.Cut(set.Pinned, "@")
			o.Logf("preparing the wheel set %s once, for all VMs", name)
			if err := json.NewEncoder(p.port).Encode(guest.Handover{Version: guest.Version, Wheels: &set}); err != nil {
				return err
			}
			for _, ref := range set.Content {
				if err := storage.Copy(ctx, p.port, o.Content, ref); err != nil {
					return err
				}
			}
			if _, err := p.awaitReady(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", errUnprepared, err)
	}
	return nil
}
