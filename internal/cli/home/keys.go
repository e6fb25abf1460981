package home

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/text"
	"playpen/signing"
	"playpen/storage"
)

// Keys is the absolute path of the folder that holds all of a host's private and public keys.
type Keys string

// A KeyName is one of the host's two signing keys.
type KeyName string

const (
	// SigningKey signs what runners execute. playpen-serve never opens its private half.
	SigningKey KeyName = "signing"
	// ReceiptKey signs what came back. Runners never trust it.
	ReceiptKey KeyName = "receipt"

	sshKey KeyName = "ssh"
)

var allKeys = []KeyName{SigningKey, ReceiptKey, sshKey}

const maxKeySize = 64 << 10

// PublicKeyFile is the path of a key's public half.
func (k Keys) PublicKeyFile(name KeyName) string {
	return filepath.Join(string(k), string(name)+".pub")
}

func (k Keys) privateKeyFile(name KeyName) string {
	return filepath.Join(string(k), string(name)+".key")
}

// CheckPresent fails unless the private half of each key is there. It opens none.
func (k Keys) CheckPresent() error {
	for _, name := range allKeys {
		if _, err := os.Stat(k.privateKeyFile(name)); err != nil {
			return err
		}
	}
	return nil
}

// Signer opens a private key. If it has a password, that is in $COSIGN_PASSWORD or is asked for.
func (k Keys) Signer(name KeyName) (*signing.Signer, error) {
	if err := k.checkNotRotating(name); err != nil {
		return nil, err
	}
	return k.openSigner(name)
}

func (k Keys) openSigner(name KeyName) (*signing.Signer, error) {
	path := k.privateKeyFile(name)
	signer, err := readKey(path, func(pem []byte) (*signing.Signer, error) { return unlock(path, pem, PasswordVariable) })
	if err != nil {
		return nil, err
	}
	public, err := readKey(k.PublicKeyFile(name), signing.ParsePublicKey)
	if err == nil && !public.Equal(signer.Public()) {
		return nil, fmt.Errorf("%s is not the private half of %s; "+
			"put the right one back, and change keys with `playpen keys rotate --key FILE`", path, k.PublicKeyFile(name))
	}
	return signer, nil
}

// PublicKey opens a public key.
func (k Keys) PublicKey(name KeyName) (signing.PublicKey, error) {
	if err := k.checkNotRotating(name); err != nil {
		return signing.PublicKey{}, err
	}
	return readKey(k.PublicKeyFile(name), signing.ParsePublicKey)
}

// SSHKey opens the key by which runners know the host.
func (k Keys) SSHKey() (ssh.Signer, error) {
	return readKey(k.privateKeyFile(sshKey), ssh.ParsePrivateKey)
}

func readKey[K any](path string, parse func([]byte) (K, error)) (key K, err error) {
	data, err := storage.ReadFile(path, maxKeySize)
	if errors.Is(err, fs.ErrNotExist) {
		return key, fmt.Errorf("the key %s is missing; put it back from a backup, or run `playpen init`", path)
	} else if err != nil {
		return key, err
	}
	data, _ = text.Normalize(data)
	key, err = parse(data)
	if err != nil && !errors.As(err, new(passwordError)) {
		err = fmt.Errorf("%s: %w; put it back from a backup", path, err)
	}
	return key, err
}

// makeMissing makes the keys that are missing. Several processes may call it at once.
func (k Keys) makeMissing() error {
	if err := storage.MakeDir(string(k)); err != nil {
		return err
	}
	for _, name := range allKeys {
		if err := k.makeKey(name); err != nil {
			return err
		}
	}
	return nil
}

func (k Keys) makeKey(name KeyName) error {
	private, public := k.privateKeyFile(name), k.PublicKeyFile(name)
	if _, err := os.Lstat(public); err == nil {
		if _, err := os.Lstat(private); err != nil {
			return fmt.Errorf("the key %s is missing; put it back, or delete %s to get a new key and invite every machine again",
				private, public)
		}
		return nil
	}
	if err := createOnce(private, 0o600, name, generateKey); err != nil {
		return err
	}
	return createOnce(public, 0o644, name, k.derivePublicKey)
}

// derivePublicKey opens a private key, and returns its public half as that is stored.
func (k Keys) derivePublicKey(name KeyName) ([]byte, error) {
	if name == sshKey {
		key, err := k.SSHKey()
		if err != nil {
			return nil, err
		}
		return ssh.MarshalAuthorizedKey(key.PublicKey()), nil
	}
	signer, err := k.Signer(name)
	if err != nil {
		return nil, err
	}
	return signer.Public().PEM(), nil
}

// createOnce writes one half of a key, unless another process has just done so.
func createOnce(path string, perm fs.FileMode, name KeyName, content func(KeyName) ([]byte, error)) error {
	data, err := content(name)
	if err != nil {
		return err
	}
	if err := storage.CreateFile(path, data, perm); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func generateKey(name KeyName) ([]byte, error) {
	if name != sshKey {
		return signing.GenerateKey()
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(block), nil
}
