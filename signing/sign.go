package signing

import (
	"bytes"
	"crypto"
	"encoding/json"
	"fmt"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"

	"playpen/storage"
)

// MaxBundleSize is the most that Sign makes and Verify reads.
const MaxBundleSize = 1 << 20

const (
	mediaType     = "application/vnd.dev.sigstore.bundle.v0.3+json"
	payloadType   = "application/vnd.in-toto+json"
	statementType = "https://in-toto.io/Statement/v1"
)

// A Predicate is what a statement says. Implement it on a struct, by value.
type Predicate interface {
	// PredicateType is a URI that names the kind and its version. It must work on the zero value.
	PredicateType() string
	// Subjects are the files that cosign can check against the bundle.
	Subjects() []Subject
	// Validate is called before signing and after verifying.
	Validate() error
}

// A Subject is a file that a statement is about.
type Subject struct {
	Name   string
	Digest storage.Digest
}

type bundle struct {
	MediaType string `json:"mediaType"`
	Material  struct {
		PublicKey struct {
			Hint string `json:"hint"`
		} `json:"publicKey"`
	} `json:"verificationMaterial"`
	Envelope json.RawMessage `json:"dsseEnvelope"`
}

type statement struct {
	Type          string          `json:"_type"`
	Subjects      []subject       `json:"subject"`
	PredicateType string          `json:"predicateType"`
	Predicate     json.RawMessage `json:"predicate"`
}

type subject struct {
	Name   string `json:"name"`
	Digest struct {
		SHA256 storage.Digest `json:"sha256"`
	} `json:"digest"`
}

func subjectsOf(p Predicate) []subject {
	named := p.Subjects()
	subjects := make([]subject, len(named))
	for i, s := range named {
		subjects[i].Name, subjects[i].Digest.SHA256 = s.Name, s.Digest
	}
	return subjects
}

// Sign returns a bundle for p, and the digest of the statement in it. Signatures
// are randomised, but equal predicates give equal statements, so that digest is a pin.
func (s *Signer) Sign(p Predicate) (_ []byte, pin storage.Digest, err error) {
	if err := p.Validate(); err != nil {
		return nil, pin, err
	}
	st := statement{Type: statementType, Subjects: subjectsOf(p), PredicateType: p.PredicateType()}
	if st.Predicate, err = json.Marshal(p); err != nil {
		return nil, pin, err
	}
	payload, err := json.Marshal(st)
	if err != nil {
		return nil, pin, err
	}
	data, err := s.seal(payload)
	return data, storage.RefOf(payload).Digest, err
}

// seal returns a bundle for an encoded statement.
func (s *Signer) seal(payload []byte) ([]byte, error) {
	signer, err := signature.LoadECDSASigner(s.key, crypto.SHA256)
	if err != nil {
		return nil, err
	}
	b := bundle{MediaType: mediaType}
	b.Material.PublicKey.Hint = s.public.Fingerprint()
	if b.Envelope, err = dsse.WrapSigner(signer, payloadType).SignMessage(bytes.NewReader(payload)); err != nil {
		return nil, err
	}
	data, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBundleSize {
		return nil, fmt.Errorf("the signed bundle would be %d bytes, over the limit of 1 MiB; "+
			"pass long arguments and values in a file", len(data))
	}
	return data, nil
}
