package wire

import (
	"crypto/rand"

	"golang.org/x/crypto/ssh"

	"playpen/signing"
	"playpen/storage"
)

// A Card is what an invitation says about the host.
type Card struct {
	Endpoints []string
	HostKey   ssh.PublicKey
	Signer    signing.PublicKey
}

// Invite returns an encoded Token with a new secret, and the digest of that secret.
func (c Card) Invite(name string) (token string, secret storage.Digest, err error) {
	t := Token{
		Name: name, Addresses: c.Endpoints, Secret: rand.Text(),
		HostKey: ssh.FingerprintSHA256(c.HostKey), Signer: c.Signer.DER(),
	}
	token, err = t.Encode()
	return token, SecretDigest(t.Secret), err
}

// SecretDigest returns what the host keeps of the secret of a Token.
func SecretDigest(secret string) storage.Digest { return storage.RefOf([]byte(secret)).Digest }
