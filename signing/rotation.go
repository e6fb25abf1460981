package signing

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"playpen/storage"
)

// A Rotation is a key's last statement. It tells those who trust that key to trust Next instead.
type Rotation struct {
	Next PublicKey `json:"next"`
}

// PredicateType implements Predicate.
func (Rotation) PredicateType() string { return "urn:playpen:rotation:v1" }

// Subjects implements Predicate.
func (r Rotation) Subjects() []Subject {
	return []Subject{{Name: "signing.pub", Digest: sha256.Sum256(r.Next.PEM())}}
}

// Validate implements Predicate.
func (r Rotation) Validate() error {
	if r.Next.key == nil {
		return errors.New("it names no key")
	}
	return nil
}

// maxRotations ends a chain that leads in a circle.
const maxRotations = 1000

// Follow returns the key at the end of the chain of rotations that begins at trusted.
// rotationOf returns the bundle that retires a key, or nil if there is none; it need not be honest.
func Follow(trusted PublicKey, rotationOf func(PublicKey) ([]byte, error)) (PublicKey, error) {
	for range maxRotations + 1 {
		bundle, err := rotationOf(trusted)
		if err != nil {
			return PublicKey{}, err
		} else if bundle == nil {
			return trusted, nil
		}
		v, err := Verify[Rotation](bundle, trusted)
		if err != nil {
			return PublicKey{}, fmt.Errorf("the rotation of key %.12s: %w", trusted.Fingerprint(), err)
		}
		trusted = v.Predicate().Next
	}
	return PublicKey{}, fmt.Errorf("the key was rotated more than the limit of %d times", maxRotations)
}

// Resign signs the very statement of a bundle that one of the trusted keys signed, so its pin stays.
func (s *Signer) Resign(bundle []byte, pin storage.Digest, trusted ...PublicKey) ([]byte, error) {
	payload, err := openBundle(bundle, trusted)
	if err != nil {
		return nil, err
	}
	if storage.RefOf(payload).Digest != pin {
		return nil, fmt.Errorf("%w: it is not the one that sha256:%.12s pins", ErrBadStatement, pin)
	}
	return s.seal(payload)
}
