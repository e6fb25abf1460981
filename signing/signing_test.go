package signing

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"playpen/storage"
)

type note struct {
	Text string `json:"text"`
	// subject and lax let a test sign what Verify must refuse.
	subject string
	lax     bool
}

func (note) PredicateType() string { return "urn:test:note:v1" }
func (n note) Subjects() []Subject {
	return []Subject{{Name: "note" + n.subject, Digest: storage.RefOf([]byte(n.Text)).Digest}}
}

func (n note) Validate() error {
	if n.Text == "" && !n.lax {
		return errors.New("empty")
	}
	return nil
}

type nextVersion struct{ note }

func (nextVersion) PredicateType() string { return "urn:test:note:v2" }

func newSigner(t *testing.T) *Signer {
	pem, _ := GenerateKey()
	s, err := NewSigner(pem)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestVerify(t *testing.T) {
	ours, other := newSigner(t), newSigner(t)
	sign := func(s *Signer, p Predicate) []byte {
		b, _, err := s.Sign(p)
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	good, pin, _ := ours.Sign(note{Text: "hi"})
	v, err := Verify[note](sign(ours, note{Text: "hi"}), other.Public(), ours.Public())
	if err != nil || v.Predicate().Text != "hi" || v.Pin() != pin {
		t.Fatalf("%+v, %v", v, err)
	}
	edit := func(b []byte, old, new string) []byte { return bytes.Replace(b, []byte(old), []byte(new), 1) }
	for name, c := range map[string]struct {
		bundle []byte
		want   error
	}{
		"not JSON":           {good[1:], ErrMalformed},
		"too large":          {append(bytes.Repeat([]byte(" "), MaxBundleSize), good...), ErrMalformed},
		"another media type": {edit(good, "v0.3", "v0.4"), ErrMalformed},
		"two signatures":     {edit(good, `"signatures":[`, `"signatures":[{"sig":""},`), ErrMalformed},
		"another signer":     {sign(other, note{Text: "hi"}), ErrUnknownSigner},
		"a borrowed hint": {
			edit(sign(other, note{Text: "hi"}), other.Public().Fingerprint(), ours.Public().Fingerprint()), ErrBadSignature,
		},
		"another payload type": {edit(good, "in-toto+json", "in-toto+jsoN"), ErrBadSignature},
		"another version":      {sign(ours, nextVersion{note{Text: "hi"}}), ErrWrongKind},
		"an invalid predicate": {sign(ours, note{lax: true}), ErrBadStatement},
		"other subjects":       {sign(ours, note{Text: "hi", subject: "2"}), ErrBadStatement},
	} {
		if v, err := Verify[note](c.bundle, ours.Public()); !errors.Is(err, c.want) || v.Predicate().Text != "" {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := Verify[note](good, PublicKey{}); !errors.Is(err, ErrUnknownSigner) {
		t.Errorf("with no key: %v", err)
	}
	// Some changes only touch spelling or padding. None may yield another statement.
	for i := range good {
		changed := bytes.Clone(good)
		changed[i] ^= 1
		if v, err := Verify[note](changed, ours.Public()); err == nil && v.Pin() != pin {
			t.Errorf("a change at %d verified as %+v", i, v)
		}
	}
	if _, _, err := ours.Sign(note{Text: strings.Repeat("x", MaxBundleSize)}); err == nil {
		t.Error("a bundle over the limit was signed")
	}
}

func TestPublicKeyRoundTrips(t *testing.T) {
	key := newSigner(t).Public()
	data, _ := json.Marshal(key)
	var fromJSON PublicKey
	fromDER, err := ParsePublicKeyDER(key.DER())
	if err := errors.Join(err, json.Unmarshal(data, &fromJSON)); err != nil ||
		fromJSON.Fingerprint() != key.Fingerprint() || fromDER.Fingerprint() != key.Fingerprint() {
		t.Error(err)
	}
}
