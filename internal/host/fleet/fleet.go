// Package fleet decides who may connect to the host: it invites machines, admits
// readers' keys and revokes both.
package fleet

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A Fleet is the members of one host.
type Fleet struct{ Ledger *ledger.Ledger }

// A Card is what an invitation says about the host.
type Card struct {
	Endpoints []string
	HostKey   ssh.PublicKey
	Signer    signing.PublicKey
}

// Invite returns a token that lets one machine join as name, for a time. It
// withdraws any earlier invitation for that name.
func (f Fleet) Invite(name string, host Card, valid time.Duration) (string, error) {
	if err := f.CheckFree(name); err != nil {
		return "", err
	}
	return f.invite(name, host, valid)
}

// Reinvite is Invite for a machine that Playpen owns. Its old key stops working.
func (f Fleet) Reinvite(name string, host Card, valid time.Duration) (string, error) {
	if err := f.Expel(name); err != nil {
		return "", err
	}
	return f.invite(name, host, valid)
}

// Expel withdraws any key or invitation of a machine that Playpen owns.
func (f Fleet) Expel(name string) error {
	if err := f.Ledger.RemoveMember(name); !errors.Is(err, ledger.ErrNotFound) {
		return err
	}
	return nil
}

func (f Fleet) invite(name string, host Card, valid time.Duration) (string, error) {
	token := wire.Token{
		Name: name, Addresses: host.Endpoints, Secret: rand.Text(),
		HostKey: ssh.FingerprintSHA256(host.HostKey), Signer: host.Signer.DER(),
	}
	if err := f.Ledger.Invite(name, digest(token.Secret), time.Now().Add(valid)); err != nil {
		return "", err
	}
	return token.Encode()
}

func digest(secret string) storage.Digest { return storage.RefOf([]byte(secret)).Digest }

// AdmitReader lets the key in a .pub file read the published scripts.
func (f Fleet) AdmitReader(name string, pubFile []byte) error {
	if err := f.CheckFree(name); err != nil {
		return err
	}
	pubFile, _ = text.Mend(pubFile)
	key, _, options, rest, err := ssh.ParseAuthorizedKey(pubFile)
	switch _, _, _, _, noSecond := ssh.ParseAuthorizedKey(rest); {
	case bytes.Contains(pubFile, []byte("PRIVATE KEY")):
		return errors.New("that is a private key; give the .pub file beside it")
	case err != nil:
		return errors.New("the file holds no OpenSSH public key; give one such as ~/.ssh/id_ed25519.pub, or convert it with `ssh-keygen -i`")
	case noSecond == nil:
		return errors.New("the file holds more than one key; admit each under its own name")
	case len(options) > 0:
		return fmt.Errorf("the key has options (%s), which would not be kept; give the key alone", options[0])
	case strings.Contains(key.Type(), "-cert-") || key.Type() == "ssh-dss":
		return fmt.Errorf("keys of type %s are not supported; make one with `ssh-keygen -t ed25519`", key.Type())
	}
	if other, err := f.Ledger.MemberByKey(key.Marshal()); err == nil {
		return fmt.Errorf("that key is already admitted as %s; use it, or run `playpen revoke %s` first", other.Name, other.Name)
	}
	return f.Ledger.AddMember(ledger.Member{Name: name, Key: key.Marshal(), Reader: true, Joined: time.Now()})
}

// CheckFree says why a new machine, pool or reader cannot have that name.
func (f Fleet) CheckFree(name string) error {
	if err := share.CheckName(name); err != nil {
		return err
	}
	if strings.EqualFold(name, job.LocalMachine) {
		return fmt.Errorf("the name %s is kept for `playpen run --local`; choose another", job.LocalMachine)
	}
	if plans, _ := f.Ledger.PlansFor(name); len(plans) > 0 && plans[0].Pool != "" {
		return fmt.Errorf("%s is a local VM; choose another name, or run `playpen revoke %s` first", name, plans[0].Pool)
	}
	other, err := f.Ledger.Member(name)
	if errors.Is(err, ledger.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%s has joined already; choose another name, or run `playpen revoke %s` first", other.Name, other.Name)
}

// Revoke withdraws the keys or the invitation of that name, and forgets how the
// machine or pool is reset. What is connected stays so until the running host is told.
func (f Fleet) Revoke(name string) error {
	plans, err := f.Ledger.PlansFor(name)
	if err == nil {
		var retired []ledger.Record
		for _, p := range plans {
			retired = append(retired, ledger.Retirement(p.Machine))
		}
		return f.Ledger.Save(retired...)
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = f.Ledger.RemoveMember(name)
	}
	if errors.Is(err, ledger.ErrNotFound) {
		return fmt.Errorf("there is no machine, reader or invitation named %q; see `playpen machines` and `playpen machines --readers`", name)
	}
	return err
}

// The reasons for refusing a key. They are shown to whoever offered it.
var (
	ErrUnknownKey = errors.New("this key is unknown or was revoked; run `playpen invite NAME` on the host to join")
	ErrNotInvited = errors.New("this invitation was used, withdrawn or has expired; run `playpen invite NAME` on the host for a new one")
)

// Identify returns who may log in with that user name and key. Unless proven says
// that the peer has shown the private key, it changes nothing; with it, it spends
// the invitation that the user name holds.
func (f Fleet) Identify(user string, key ssh.PublicKey, proven bool) (ledger.Member, error) {
	member, err := f.Ledger.MemberByKey(key.Marshal())
	if !errors.Is(err, ledger.ErrNotFound) {
		return member, err
	}
	secret, joining := strings.CutPrefix(user, wire.JoinPrefix)
	switch {
	case !joining:
		return member, ErrUnknownKey
	case proven:
		member, err = f.Ledger.Redeem(digest(secret), key.Marshal(), time.Now())
	default:
		member.Name, err = f.Ledger.Invited(digest(secret), time.Now())
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = ErrNotInvited
	}
	return member, err
}
