package gateway

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
)

type memberKey struct{}

func memberOf(p *ssh.Permissions) ledger.Member { return p.ExtraData[memberKey{}].(ledger.Member) }

// admit is called once a peer has shown that it holds key, with a signature of that algorithm.
func (g *Gateway) admit(
	c ssh.ConnMetadata, key ssh.PublicKey, known *ssh.Permissions, algorithm string,
) (*ssh.Permissions, error) {
	if algorithm == ssh.KeyAlgoRSA && !memberOf(known).Reader {
		return nil, errors.New("only a reader may sign with SHA-1")
	}
	return g.identify(c, key, true)
}

func (g *Gateway) identify(c ssh.ConnMetadata, key ssh.PublicKey, proven bool) (*ssh.Permissions, error) {
	member, err := g.member(c.User(), key, proven)
	// Only Playpen is told that a key is unknown. A stock client would print that for each key of its agent.
	isPlaypen := string(c.ClientVersion()) == g.config.ServerVersion
	switch {
	case errors.Is(err, errNotInvited), errors.Is(err, errUnknownKey) && isPlaypen:
		return nil, &ssh.BannerError{Err: err, Message: err.Error()}
	case err != nil:
		return nil, err
	}
	return &ssh.Permissions{ExtraData: map[any]any{memberKey{}: member}}, nil
}

// These are the reasons for refusing a key. They are shown to whoever offered it.
var (
	errUnknownKey = errors.New("this key is unknown or was revoked; run `playpen invite NAME` on the host to join")
	errNotInvited = errors.New("this invitation was used, withdrawn or has expired; " +
		"run `playpen invite NAME` on the host for a new one")
)

// member returns who may log in with that user name and key. If the peer has proven that
// it holds the private key, this redeems the invitation in the user name. Otherwise it changes nothing.
func (g *Gateway) member(user string, key ssh.PublicKey, proven bool) (ledger.Member, error) {
	member, err := g.Ledger.Members.ByKey(key.Marshal())
	if !errors.Is(err, ledger.ErrNotFound) {
		return member, err
	}
	secret, joining := strings.CutPrefix(user, wire.JoinPrefix)
	switch {
	case !joining:
		return member, errUnknownKey
	case proven:
		member, err = g.Ledger.Members.Redeem(wire.SecretDigest(secret), key.Marshal(), time.Now())
	default:
		member.Name, err = g.Ledger.Members.Invited(wire.SecretDigest(secret), time.Now())
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = errNotInvited
	}
	return member, err
}
