package uplink

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"os"

	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/wire"
)

// logIn connects with this machine's working key, and returns the identity that holds it. If the host says that
// the key on the disk is a golden one, it first enrols a working key and erases the golden one.
func (id Identity) logIn(ctx context.Context) (Identity, *ssh.Client, error) {
	if _, err := os.Lstat(formerOf(id.path)); err == nil { // The power may have failed during the last exchange.
		if err := id.whileLocked(ctx, func() error { return eraseFormer(id.path) }); err != nil {
			return id, nil, err
		}
	}
	client, err := id.connect(ctx, id.Name)
	if IsRefusal(err) && id.takeSavedKey() {
		client, err = id.connect(ctx, id.Name)
	}
	if !errors.Is(err, refusal{wire.MustEnrol}) || id.path == "" {
		return id, client, err
	}
	err = id.whileLocked(ctx, func() error {
		if id.takeSavedKey() {
			return eraseFormer(id.path)
		}
		return id.enrol(ctx)
	})
	if err != nil {
		return id, nil, fmt.Errorf("cannot change this machine's key: %w", err)
	}
	client, err = id.connect(ctx, id.Name)
	return id, client, err
}

// takeSavedKey reports whether another of our programs has enrolled a key, which id then has too.
func (id *Identity) takeSavedKey() bool {
	saved, err := LoadIdentity(id.path)
	isNewer := err == nil && saved.Name == id.Name && saved.HostKey == id.HostKey && !bytes.Equal(saved.Seed, id.Seed)
	if isNewer {
		id.Seed = saved.Seed
	}
	return isNewer
}

// enrol tells the host of a new key, and only then puts it on the disk. If it is cut short before
// that, the golden key is still there and enrols another.
func (id *Identity) enrol(ctx context.Context) error {
	saved, err := LoadIdentity(id.path)
	if err != nil {
		return err
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	saved.Seed = private.Seed()
	user := wire.EnrolPrefix + base64.RawURLEncoding.EncodeToString(public)
	err = saved.save(func() error { return id.visit(ctx, user) })
	if err == nil {
		id.Seed = saved.Seed
	}
	return err
}
