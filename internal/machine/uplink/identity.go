// Package uplink is a machine's way to its host: joining, dialling with the pins
// checked, verified reads from the share, the control channel, and uploads.
package uplink

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
)

const identityVersion = 1

// An Identity is all that a machine knows: its own key, where its host is, and the two pins.
type Identity struct {
	Version   int      `json:"version"`
	Name      string   `json:"name"`
	Addresses []string `json:"addresses"`
	// HostKey is the fingerprint of the host's SSH key.
	HostKey string `json:"host_key"`
	// Signers are the keys whose statements this machine follows.
	Signers []signing.PublicKey `json:"signers"`
	// Seed is the machine's private Ed25519 key.
	Seed []byte `json:"seed"`

	// path is where it is kept, if anywhere.
	path string
}

// NewIdentity makes an identity on the host, to be built into a disk. It is of no
// use until its public key is enrolled.
func NewIdentity(
	name string, addresses []string, host ssh.PublicKey, signer signing.PublicKey,
) (Identity, ed25519.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Identity{}, nil, err
	}
	return Identity{
		Version: identityVersion, Name: name, Addresses: addresses,
		HostKey: ssh.FingerprintSHA256(host), Signers: []signing.PublicKey{signer}, Seed: private.Seed(),
	}, public, nil
}

// LoadIdentity reads what Join wrote.
func LoadIdentity(path string) (Identity, error) {
	id := Identity{path: path}
	data, err := storage.ReadFile(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return id, fmt.Errorf("this machine has not joined a host (no %s); "+
			"run `playpen invite NAME` on the host and paste its line here, or run `playpen-runner join TOKEN`", path)
	} else if err != nil {
		return id, err
	}
	data, _ = text.Normalize(data)
	if err = storage.DecodeVersioned(data, identityVersion, &id); err == nil && len(id.Seed) != ed25519.SeedSize {
		err = errors.New("it holds no key")
	}
	if errors.As(err, new(*storage.VersionError)) {
		return id, fmt.Errorf("%s: %w", path, err)
	} else if err != nil {
		return id, fmt.Errorf("%s: %w; join again with a new invitation", path, err)
	}
	return id, nil
}

func (id Identity) key() (ssh.Signer, error) {
	return ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(id.Seed))
}

// Join makes a key, spends the invitation on it, and only then saves the identity
// at path, in place of any earlier one. A host that is given is tried in place of
// the invitation's addresses, and is remembered ahead of them.
func Join(ctx context.Context, invitation, host, path string) (Identity, error) {
	token, err := wire.ParseToken(invitation)
	if err != nil {
		return Identity{}, err
	}
	signer, err := signing.ParsePublicKeyDER(token.Signer)
	if err != nil {
		return Identity{}, fmt.Errorf("the invitation: %w", err)
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Identity{}, err
	}
	id := Identity{
		Version: identityVersion, Name: token.Name, Addresses: token.Addresses,
		HostKey: token.HostKey, Signers: []signing.PublicKey{signer}, Seed: key.Seed(), path: path,
	}
	try := id.At(host)
	if host != "" {
		id.Addresses = append(try.Addresses[:1:1], id.Addresses...)
	}
	if err := storage.MakeDir(filepath.Dir(path)); err != nil {
		return id, err
	}
	return id, id.save(func() error { return try.visit(ctx, wire.JoinPrefix+token.Secret) })
}
