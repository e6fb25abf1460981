package home

import (
	"bytes"
	"encoding/json"
	"fmt"

	"golang.org/x/crypto/ssh"

	"playpen/storage"
)

// Fingerprint returns a digest of the settings and of the files that they name. Comments do not change it.
func (h Host) Fingerprint(c HostConfig) storage.Digest {
	outside, _ := h.OutsideBucket(c)
	data, _ := json.Marshal([]any{c, outside})
	return storage.RefOf(data).Digest
}

// A KeyPair is what is known of one of the host's keys.
type KeyPair struct {
	Name            KeyName
	Private, Public string
	// Locked says that it has a password, and so was not opened.
	Locked bool
	// Err says why it cannot be used, and what to do.
	Err error
}

// Pairs opens each of the host's keys and compares it with its public half. It asks for no password.
func (k Keys) Pairs() (pairs []KeyPair) {
	for _, name := range allKeys {
		pair := KeyPair{Name: name, Private: k.privateKeyFile(name), Public: k.PublicKeyFile(name)}
		pair.Locked, pair.Err = readKey(pair.Private, isEncrypted)
		if pair.Err == nil {
			pair.Err = k.matchHalves(pair)
		}
		pairs = append(pairs, pair)
	}
	return pairs
}

func (k Keys) matchHalves(pair KeyPair) error {
	if pair.Name != sshKey {
		_, err := k.PublicKey(pair.Name)
		if err == nil && !pair.Locked {
			_, err = k.Signer(pair.Name) // Signer compares the halves.
		}
		return err
	}
	private, err := k.SSHKey()
	if err != nil {
		return err
	}
	public, err := readKey(pair.Public, func(line []byte) (ssh.PublicKey, error) {
		key, _, _, _, err := ssh.ParseAuthorizedKey(line)
		return key, err
	})
	if err == nil && !bytes.Equal(private.PublicKey().Marshal(), public.Marshal()) {
		return fmt.Errorf("%s is not the private half of %s; put the right one back from a backup", pair.Private, pair.Public)
	}
	return err
}
