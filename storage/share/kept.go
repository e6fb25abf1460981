package share

import (
	"context"
	"errors"

	"playpen/signing"
	"playpen/storage"
)

// Keep lets LookupKept find one version after its name has been removed. Call it under a Hold, before Remove.
// It does nothing if the share has no such version.
func (s Share) Keep(ctx context.Context, kind Kind, pinned Name) error {
	item, err := s.Lookup(kind, pinned)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	bundle, err := storage.ReadAll(ctx, s.Blobs(), item.Bundle, signing.MaxBundleSize)
	if storage.IsDamage(err) { // No machine could use it, and it must still be possible to remove it.
		return nil
	} else if err != nil {
		return err
	}
	return s.record(ctx, Kept, keptName(pinned.Pin), bundle, item.Index, true)
}

// LookupKept returns the version with that pin, if Keep was called for it.
func (s Share) LookupKept(pin storage.Digest) (Item, error) { return s.Lookup(Kept, keptName(pin)) }

func keptName(pin storage.Digest) Name { return Name{Base: pin.String(), Pin: pin} }
