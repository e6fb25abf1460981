// Package fleet decides who may connect to the host. It invites and lists machines, admits keys, and revokes both.
package fleet

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
)

// Enrol admits a key that was made for a machine's image or rescue stick. The machine's
// other keys go on working, and a Revocation ends them all.
func Enrol(ctx context.Context, c *client.Client, name string, key ed25519.PublicKey, rescue bool) error {
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	if name, err = l.Members.MachineName(name); err != nil {
		return err
	}
	public, err := ssh.NewPublicKey(key)
	if err != nil {
		return err
	}
	member := ledger.Member{Name: name, Key: public.Marshal(), Rescue: rescue, Joined: time.Now()}
	if !rescue {
		member.Role = ledger.Golden
	}
	return c.Apply(ctx, ledger.Change{Admit: []ledger.Member{member}})
}

// AdmitReader lets the key in a .pub file read the published scripts.
func AdmitReader(ctx context.Context, c *client.Client, name string, pubFile []byte) error {
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	if err := l.Members.CheckFree(name); err != nil {
		return err
	}
	key, err := parseReaderKey(pubFile)
	if err != nil {
		return err
	}
	if other, err := l.Members.ByKey(key.Marshal()); err == nil {
		return fmt.Errorf("that key is already admitted as %s; use it, or run `playpen revoke %[1]s` first", other.Name)
	}
	reader := ledger.Member{Name: name, Key: key.Marshal(), Reader: true, Joined: time.Now()}
	return c.Apply(ctx, ledger.Change{Admit: []ledger.Member{reader}})
}

func parseReaderKey(pubFile []byte) (ssh.PublicKey, error) {
	pubFile, _ = text.Normalize(pubFile)
	key, _, options, rest, err := ssh.ParseAuthorizedKey(pubFile)
	_, _, _, _, secondErr := ssh.ParseAuthorizedKey(rest)
	switch {
	case bytes.Contains(pubFile, []byte("PRIVATE KEY")):
		return nil, errors.New("that is a private key; give the .pub file beside it")
	case err != nil:
		return nil, errors.New("the file holds no OpenSSH public key; give one such as ~/.ssh/id_ed25519.pub, " +
			"or convert it with `ssh-keygen -i`")
	case secondErr == nil:
		return nil, errors.New("the file holds more than one key; admit each under its own name")
	case len(options) > 0:
		return nil, fmt.Errorf("the key has options (%s), which would not be kept; give the key alone", options[0])
	case strings.Contains(key.Type(), "-cert-") || key.Type() == "ssh-dss":
		return nil, fmt.Errorf("keys of type %s are not supported; make one with `ssh-keygen -t ed25519`", key.Type())
	}
	return key, nil
}
