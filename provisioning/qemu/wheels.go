package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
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
	// wheelsName holds a template's offers.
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

// offers lists the sets that the templates in one folder have been offered, oldest first. It outlasts each of them, so
// that the image is not booted again each time that the usual sets change places.
type offers []string

// readOffers reports false for a template whose image cannot prepare wheel sets.
func readOffers(dir string) (_ offers, takesWheels bool) {
	list, err := storage.ReadFile(filepath.Join(dir, wheelsName), 1<<20)
	return strings.Fields(string(list)), err == nil
}

func (list offers) write(dir string) error {
	const most = 1000
	newest := list[max(0, len(list)-most):]
	return storage.WriteFile(filepath.Join(dir, wheelsName), []byte(strings.Join(newest, "\n")), 0o600)
}

// offerOf changes with a set's content, and when it is signed again.
func offerOf(set guest.WheelSet) string { return storage.RefOf(set.Bundle).Digest.String() }

const failurePrefix = "failed:"

// failure is the entry which says that the present sets could not be prepared together within the pool's timeout.
// So they are tried again when one of them goes, or with another timeout.
func (o options) failure() string {
	var sets []string
	for _, set := range o.Wheels {
		sets = append(sets, offerOf(set))
	}
	slices.Sort(sets)
	return failurePrefix + storage.RefOf(fmt.Append(nil, sets, o.Timeout)).Digest.String()
}

// lacksWheels reports whether a template has to be made again, for a set that has never been prepared.
func (o options) lacksWheels(dir string) bool {
	list, takesWheels := readOffers(dir)
	isNew := func(set guest.WheelSet) bool { return !slices.Contains(list, offerOf(set)) }
	return takesWheels && !slices.Contains(list, o.failure()) && slices.ContainsFunc(o.Wheels, isNew)
}

// withOffers adds the present sets to an earlier list. A template without them has none of the earlier ones either.
func (o options) withOffers(list offers, werePrepared bool) offers {
	if !werePrepared {
		wasPrepared := func(entry string) bool { return !strings.HasPrefix(entry, failurePrefix) }
		return append(slices.DeleteFunc(slices.Clone(list), wasPrepared), o.failure())
	}
	for _, set := range o.Wheels {
		list = append(list, offerOf(set))
	}
	return list
}

var errTooLong = errors.New("it takes too long; give the pool a longer --timeout")

// prepareWheels has a guest that has just booted unpack and compile the sets, which each VM would otherwise do again.
// It leaves ctx the time for another boot, without them. If it returns an error, the guest has been stopped.
func (o options) prepareWheels(ctx context.Context, p *process, bootTook time.Duration) (prepared bool, _ error) {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, deadline.Add(-2*bootTook-20*time.Second), errTooLong)
		defer cancel()
	}
	if ctx.Err() != nil {
		o.Logf("%v: %v", errUnprepared, errTooLong)
		return false, nil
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
		return false, fmt.Errorf("%w: %w", errUnprepared, err)
	}
	return true, nil
}
