package signing

import (
	"errors"
	"testing"

	"playpen/storage"
)

func TestFollowTakesOnlyEachKeysOwnWord(t *testing.T) {
	a, b, c := newSigner(t), newSigner(t), newSigner(t)
	sign := func(by *Signer, p Predicate) []byte {
		bundle, _, err := by.Sign(p)
		if err != nil {
			t.Fatal(err)
		}
		return bundle
	}
	to := func(s *Signer) Rotation { return Rotation{Next: s.Public()} }
	for name, test := range map[string]struct {
		ofA, ofB []byte
		want     *Signer
	}{
		"none":                    {nil, sign(b, to(c)), a},
		"two":                     {sign(a, to(b)), sign(b, to(c)), c},
		"signed by the new key":   {sign(b, to(b)), nil, nil},
		"signed by a retired key": {sign(a, to(b)), sign(a, to(c)), nil},
		"another kind":            {sign(a, note{Text: "x"}), nil, nil},
		"a circle":                {sign(a, to(b)), sign(b, to(a)), nil},
	} {
		got, err := Follow(a.Public(), func(k PublicKey) ([]byte, error) {
			return map[string][]byte{a.Public().ID(): test.ofA, b.Public().ID(): test.ofB}[k.ID()], nil
		})
		if (err != nil) != (test.want == nil) || err == nil && !got.Equal(test.want.Public()) {
			t.Errorf("%s: key %.12s, %v", name, got.Fingerprint(), err)
		}
	}
}

func TestResignKeepsThePinAndVouchesForNothingNew(t *testing.T) {
	old, next := newSigner(t), newSigner(t)
	bundle, pin, _ := old.Sign(note{Text: "x"})
	again, _ := next.Resign(bundle, pin, old.Public())
	if v, err := Verify[note](again, next.Public()); err != nil || v.Pin() != pin {
		t.Errorf("pin %s, %v", v.Pin(), err)
	}
	if _, err := next.Resign(bundle, pin, next.Public()); !errors.Is(err, ErrUnknownSigner) {
		t.Errorf("a stranger's statement: %v", err)
	}
	if _, err := next.Resign(bundle, storage.Digest{1}, old.Public()); !errors.Is(err, ErrBadStatement) {
		t.Errorf("another statement than the pinned one: %v", err)
	}
}
