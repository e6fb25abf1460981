package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"playpen/internal/protocol/text"
	"playpen/signing"
	"playpen/storage"
)

// nextKey exists only during a rotation. Until that is finished, nothing signs or serves.
const nextKey KeyName = "signing.next"

func (k Keys) checkNotRotating(name KeyName) error {
	if name == SigningKey && k.rotating() {
		return errors.New("the signing key is being replaced; if that was interrupted, finish it with `playpen keys rotate`")
	}
	return nil
}

func (k Keys) rotating() bool {
	_, err := os.Lstat(k.privateKeyFile(nextKey))
	return err == nil
}

// RetiredKeyFile is where the public half of an earlier signing key is kept.
func (k Keys) RetiredKeyFile(key signing.PublicKey) string {
	return filepath.Join(k.retiredDir(), key.ID()+".pub")
}

func (k Keys) retiredDir() string { return filepath.Join(string(k), "retired") }

// SigningKeys returns the public signing key and then the retired ones. Retired keys are used only to verify earlier
// runs.
func (k Keys) SigningKeys() ([]signing.PublicKey, error) {
	current, err := k.PublicKey(SigningKey)
	if err != nil {
		return nil, err
	}
	retired, err := k.retiredKeys()
	return append([]signing.PublicKey{current}, retired...), err
}

func (k Keys) retiredKeys() (keys []signing.PublicKey, _ error) {
	entries, err := os.ReadDir(k.retiredDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".pub") && e.Name()[0] != '.' {
			key, err := readKey(filepath.Join(k.retiredDir(), e.Name()), signing.ParsePublicKey)
			if err != nil {
				return nil, err
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// A Rotation replaces the signing key.
type Rotation struct {
	Old signing.PublicKey
	// OldSigner is nil if the old key is lost, or if an interrupted rotation has replaced it already.
	OldSigner *signing.Signer
	New       *signing.Signer
	// Signed says that an interrupted rotation got past all signing. Old is then the new key.
	Signed bool

	keys Keys
	pem  []byte
}

// PlanRotation opens the keys, and writes nothing. The new one is that of an interrupted
// rotation, or else the one in file, or else made now. The old one is opened unless it is lost.
func (k Keys) PlanRotation(file string, lost bool) (r Rotation, err error) {
	r.keys = k
	if r.Old, err = readKey(k.PublicKeyFile(SigningKey), signing.ParsePublicKey); err != nil {
		return r, err
	}
	resumed := k.rotating()
	if err := r.openNew(file, resumed); err != nil {
		return r, err
	}
	retired, err := k.retiredKeys()
	if err != nil {
		return r, err
	}
	receipt, err := k.PublicKey(ReceiptKey)
	if err != nil {
		return r, err
	}
	r.Signed = resumed && r.Old.Equal(r.New.Public())
	if !r.Signed && slices.ContainsFunc(append(retired, r.Old, receipt), r.New.Public().Equal) {
		return r, fmt.Errorf("%s is or was a key of this host; give a new one", file)
	}
	if !lost && !r.Signed {
		if r.OldSigner, err = k.openSigner(SigningKey); err != nil {
			return r, fmt.Errorf("%w; or, to do without the old key, add --lost", err)
		}
	}
	return r, nil
}

func (r *Rotation) openNew(file string, resumed bool) (err error) {
	if file != "" {
		if r.pem, err = storage.ReadFile(file, maxKeySize); err != nil {
			return fmt.Errorf("%w; name a private key, such as cosign.key", err)
		}
		r.pem, _ = text.Normalize(r.pem)
	}
	if resumed {
		file = r.keys.privateKeyFile(nextKey)
		pending, err := storage.ReadFile(file, maxKeySize)
		if err != nil {
			return err
		} else if r.pem != nil && !slices.Equal(r.pem, pending) {
			return errors.New("a rotation to another key was interrupted; finish that first, by leaving out --key")
		}
		r.pem = pending
	} else if file == "" {
		if r.pem, err = signing.GenerateKey(); err != nil {
			return err
		}
	}
	r.New, err = unlock(file, r.pem, NewPasswordVariable, PasswordVariable)
	if err != nil && !errors.As(err, new(passwordError)) {
		return fmt.Errorf("%s: %w; name a private key that `cosign generate-key-pair` made", file, err)
	}
	return err
}

// Begin durably stores the new key beside the old one.
func (r Rotation) Begin() error {
	err := storage.WriteFile(r.keys.privateKeyFile(nextKey), r.pem, 0o600)
	if err != nil || r.Signed {
		return err
	}
	if err := storage.MakeDir(r.keys.retiredDir()); err != nil {
		return err
	}
	return storage.WriteFile(r.keys.RetiredKeyFile(r.Old), r.Old.PEM(), 0o644)
}

// Finish durably puts the new key in the place of the old, whose private half is then gone.
func (r Rotation) Finish() error {
	if err := storage.WriteFile(r.keys.PublicKeyFile(SigningKey), r.New.Public().PEM(), 0o644); err != nil {
		return err
	}
	if err := storage.WriteFile(r.keys.privateKeyFile(SigningKey), r.pem, 0o600); err != nil {
		return err
	}
	return storage.Remove(r.keys.privateKeyFile(nextKey))
}
