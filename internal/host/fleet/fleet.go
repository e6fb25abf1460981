// Package fleet decides who may connect to the host: it recognises keys, redeems
// invitations, and invites the machines that the host itself starts.
package fleet

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
)

// A Fleet is the members of one host.
type Fleet struct{ Ledger *ledger.Ledger }

// Reinvite returns a token for a machine that Playpen itself starts. Its old key stops working.
func (f Fleet) Reinvite(name string, host wire.Card, valid time.Duration) (string, error) {
	token, secret, err := host.Invite(name)
	if err != nil {
		return "", err
	}
	invitation := ledger.Invitation{Name: name, Secret: secret, Expires: time.Now().Add(valid)}
	return token, f.Ledger.Apply(ledger.Change{Revoke: []string{name}, Invite: []ledger.Invitation{invitation}})
}

// Expel withdraws any key or invitation of a machine that Playpen itself starts.
func (f Fleet) Expel(name string) error { return f.Ledger.Apply(ledger.Change{Revoke: []string{name}}) }

// The reasons for refusing a key. They are shown to whoever offered it.
var (
	ErrUnknownKey = errors.New("this key is unknown or was revoked; run `playpen invite NAME` on the host to join")
	ErrNotInvited = errors.New("this invitation was used, withdrawn or has expired; " +
		"run `playpen invite NAME` on the host for a new one")
)

// Identify returns who may log in with that user name and key. If the peer has proven that
// it holds the private key, this redeems the invitation in the user name. Otherwise it changes nothing.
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
		member, err = f.Ledger.Redeem(wire.SecretDigest(secret), key.Marshal(), time.Now())
	default:
		member.Name, err = f.Ledger.Invited(wire.SecretDigest(secret), time.Now())
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = ErrNotInvited
	}
	return member, err
}
