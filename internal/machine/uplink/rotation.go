package uplink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"playpen/signing"
	"playpen/storage/share"
)

// Signers returns the keys whose statements this machine follows, as of this connection.
func (l *Link) Signers() []signing.PublicKey { return l.id.Signers }

// followRotations replaces each pinned signer with the key that it has itself named as its
// successor. The host only carries those statements, so its SSH key cannot move a pin.
func (l *Link) followRotations(ctx context.Context) error {
	saved, err := LoadIdentity(l.id.path)
	ours := err == nil && bytes.Equal(saved.Seed, l.id.Seed)
	if ours { // A pin that has moved never moves back.
		l.id.Signers = saved.Signers
	}
	signers := slices.Clone(l.id.Signers)
	for i := range signers {
		signers[i], err = signing.Follow(signers[i], func(key signing.PublicKey) ([]byte, error) {
			bundle, err := l.readBundle("/" + string(share.Rotations) + "/" + key.ID())
			if errors.Is(err, fs.ErrNotExist) {
				return nil, nil
			}
			return bundle, err
		})
		if err != nil {
			return fmt.Errorf("cannot follow the host to a new signing key: %w; "+
				"there, run `playpen invite --replace`, or rebuild this machine's image and reset it", err)
		}
	}
	if ours && !slices.EqualFunc(signers, saved.Signers, signing.PublicKey.Equal) {
		// A rescue stick may be read-only. Like a machine that was reset, it follows the chain each time.
		_ = saved.whileLocked(ctx, func() error {
			saved.takeSavedKey()
			saved.Signers = signers
			return saved.save(func() error { return nil })
		})
	}
	l.id.Signers = signers
	return nil
}
