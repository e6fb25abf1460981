package signing

import (
	"bytes"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/dsse"

	"playpen/storage"
)

// Every error of Verify matches one of these.
var (
	ErrMalformed     = errors.New("not a valid bundle")
	ErrUnknownSigner = errors.New("signed by another signer")
	ErrBadSignature  = errors.New("the signature does not match the statement")
	ErrWrongKind     = errors.New("another kind of statement")
	ErrBadStatement  = errors.New("the statement cannot be followed")
)

// Verified holds a predicate whose signature was checked. Only Verify can fill one.
type Verified[T Predicate] struct {
	predicate T
	pin       storage.Digest
}

// Predicate returns what was signed.
func (v Verified[T]) Predicate() T { return v.predicate }

// Pin returns the digest of the signed statement.
func (v Verified[T]) Pin() storage.Digest { return v.pin }

// Verify checks that one of the trusted keys signed data, and that it is a valid
// statement of T's kind with no field that T lacks.
func Verify[T Predicate](data []byte, trusted ...PublicKey) (Verified[T], error) {
	payload, err := openBundle(data, trusted)
	if err != nil {
		return Verified[T]{}, err
	}
	var st statement
	if err := storage.DecodeStrict(payload, &st); err != nil {
		return Verified[T]{}, fmt.Errorf("%w: %w", ErrBadStatement, err)
	}
	var p T
	kind, want := splitType(p.PredicateType())
	gotKind, got := splitType(st.PredicateType)
	if st.Type == statementType && gotKind == kind && got > want {
		return Verified[T]{}, fmt.Errorf("%w: %w", ErrWrongKind, &storage.VersionError{Got: got, Want: want})
	}
	if st.Type != statementType || st.PredicateType != p.PredicateType() {
		return Verified[T]{}, fmt.Errorf("%w: %.100s where %s is expected", ErrWrongKind, st.PredicateType, p.PredicateType())
	}
	if err := storage.DecodeStrict(st.Predicate, &p); err != nil {
		return Verified[T]{}, fmt.Errorf("%w: %w; if a newer Playpen signed it, upgrade this one", ErrBadStatement, err)
	}
	if err := p.Validate(); err != nil {
		return Verified[T]{}, fmt.Errorf("%w: %w", ErrBadStatement, err)
	}
	// Otherwise cosign would vouch for other files than Playpen uses.
	if !slices.Equal(st.Subjects, subjectsOf(p)) {
		return Verified[T]{}, fmt.Errorf("%w: its subjects differ from its predicate", ErrBadStatement)
	}
	return Verified[T]{predicate: p, pin: storage.RefOf(payload).Digest}, nil
}

// splitType separates a predicate type from the version at its end, which is 0 if there is none.
func splitType(uri string) (kind string, version int) {
	kind = strings.TrimRight(uri, "0123456789")
	version, _ = strconv.Atoi(uri[len(kind):])
	return kind, version
}

// openBundle returns the signed payload, as decoded by the verifier itself.
func openBundle(data []byte, trusted []PublicKey) ([]byte, error) {
	if len(data) > MaxBundleSize {
		return nil, fmt.Errorf("%w: it is larger than the limit of 1 MiB", ErrMalformed)
	}
	var b bundle
	if err := json.Unmarshal(data, &b); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	var envelope struct{ Signatures []json.RawMessage }
	if b.MediaType != mediaType || json.Unmarshal(b.Envelope, &envelope) != nil || len(envelope.Signatures) != 1 {
		return nil, fmt.Errorf("%w: want %s with one DSSE signature", ErrMalformed, mediaType)
	}
	hint := b.Material.PublicKey.Hint
	i := slices.IndexFunc(trusted, func(k PublicKey) bool { return k.key != nil && k.Fingerprint() == hint })
	if i < 0 {
		return nil, fmt.Errorf("%w (key %.12q), which is not trusted here", ErrUnknownSigner, hint)
	}
	verifier, err := signature.LoadECDSAVerifier(trusted[i].key, crypto.SHA256)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnknownSigner, err)
	}
	var payload []byte
	wrapped := dsse.WrapVerifier(verifier, dsse.WithExpectedPayloadType(payloadType), dsse.WithDecodedPayload(&payload))
	if wrapped.VerifySignature(bytes.NewReader(b.Envelope), nil) != nil {
		return nil, fmt.Errorf("%w, so one of them was changed", ErrBadSignature)
	}
	return payload, nil
}
