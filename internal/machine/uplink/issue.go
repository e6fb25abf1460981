package uplink

import (
	"crypto/ed25519"

	"golang.org/x/crypto/ssh"

	"playpen/signing"
)

// NewIdentity makes an identity on the host, to be built into a disk. It is of no
// use until its public key is enrolled.
func NewIdentity(name string, addresses []string, host ssh.PublicKey, signer signing.PublicKey) (Identity, ed25519.PublicKey, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return Identity{}, nil, err
	}
	return Identity{
		Version: identityVersion, Name: name, Addresses: addresses,
		HostKey: ssh.FingerprintSHA256(host), Signers: []signing.PublicKey{signer}, Seed: private.Seed(),
	}, public, nil
}
