// Package signing signs and verifies in-toto statements in Sigstore bundles,
// which stock cosign can check offline. It does no I/O.
package signing

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
)

var errCurve = errors.New("the key is not ECDSA P-256")

// A Signer holds a private ECDSA P-256 key.
type Signer struct {
	key    *ecdsa.PrivateKey
	public PublicKey
}

// GenerateKey returns a new private key as PKCS #8 PEM. It is not encrypted,
// because opening a cosign-encrypted key would add 300 ms to every run.
func GenerateKey() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	return cryptoutils.MarshalPrivateKeyToPEM(key)
}

// NewSigner reads an unencrypted private key from PEM.
func NewSigner(pem []byte) (*Signer, error) {
	parsed, err := cryptoutils.UnmarshalPEMToPrivateKey(pem, func(bool) ([]byte, error) {
		return nil, errors.New("the key is encrypted")
	})
	if err != nil {
		return nil, fmt.Errorf("not a usable private key: %w", err)
	}
	return signerOf(parsed)
}

// ErrPassword says that a password does not open a key, or that the key is damaged.
var ErrPassword = errors.New("the password does not open the key")

// IsEncrypted reports whether PEM holds a key for NewEncryptedSigner.
func IsEncrypted(pem []byte) bool { return bytes.Contains(pem, []byte("-----BEGIN ENCRYPTED ")) }

// NewEncryptedSigner reads a private key from PEM that cosign or OpenSSL has encrypted.
func NewEncryptedSigner(pem, password []byte) (*Signer, error) {
	// The library takes a nil password to mean that the key has none.
	parsed, err := cryptoutils.UnmarshalPEMToPrivateKey(pem, cryptoutils.StaticPasswordFunc(append([]byte{}, password...)))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrPassword, err)
	}
	return signerOf(parsed)
}

func signerOf(parsed crypto.PrivateKey) (*Signer, error) {
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errCurve
	}
	public, err := newPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	return &Signer{key: key, public: public}, nil
}

// Public returns the key that verifies what s signs.
func (s *Signer) Public() PublicKey { return s.public }

// A PublicKey verifies bundles. As text it is PKIX PEM, which cosign reads.
type PublicKey struct {
	key *ecdsa.PublicKey
	der []byte
}

// ParsePublicKey reads a public key from PEM.
func ParsePublicKey(pem []byte) (PublicKey, error) {
	parsed, err := cryptoutils.UnmarshalPEMToPublicKey(pem)
	if err != nil {
		return PublicKey{}, fmt.Errorf("not a public key: %w", err)
	}
	return newPublicKey(parsed)
}

// ParsePublicKeyDER reads what DER returns.
func ParsePublicKeyDER(der []byte) (PublicKey, error) {
	return ParsePublicKey(cryptoutils.PEMEncode(cryptoutils.PublicKeyPEMType, der))
}

func newPublicKey(parsed crypto.PublicKey) (PublicKey, error) {
	key, ok := parsed.(*ecdsa.PublicKey)
	if !ok || key.Curve != elliptic.P256() {
		return PublicKey{}, errCurve
	}
	der, err := cryptoutils.MarshalPublicKeyToDER(key)
	return PublicKey{key: key, der: der}, err
}

// DER returns the key in PKIX form. Do not change it.
func (k PublicKey) DER() []byte { return k.der }

// PEM returns the key as the text of a .pub file.
func (k PublicKey) PEM() []byte { return cryptoutils.PEMEncode(cryptoutils.PublicKeyPEMType, k.der) }

// MarshalText implements encoding.TextMarshaler.
func (k PublicKey) MarshalText() ([]byte, error) { return k.PEM(), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (k *PublicKey) UnmarshalText(text []byte) (err error) {
	*k, err = ParsePublicKey(text)
	return err
}

// Fingerprint names the key as the hint in a bundle does.
func (k PublicKey) Fingerprint() string {
	sum := sha256.Sum256(k.der)
	return base64.StdEncoding.EncodeToString(sum[:])
}

// ID is the same digest as Fingerprint, but in hex, which suits a file's name.
func (k PublicKey) ID() string {
	return fmt.Sprintf("%x", sha256.Sum256(k.der))
}

// Equal reports whether two keys are the same.
func (k PublicKey) Equal(other PublicKey) bool { return bytes.Equal(k.der, other.der) }
