package gateway

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"net"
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
	member, err := g.member(c, key, proven)
	if err == nil && proven {
		err = g.applyRole(c, member)
	}
	// Only Playpen is told that a key is unknown. A stock client would print that for each key of its agent.
	isPlaypen := string(c.ClientVersion()) == g.config.ServerVersion
	switch {
	case errors.As(err, new(reason)) && (isPlaypen || !errors.Is(err, errUnknownKey)):
		return nil, &ssh.BannerError{Err: err, Message: err.Error()}
	case err != nil:
		return nil, err
	}
	return &ssh.Permissions{ExtraData: map[any]any{memberKey{}: member}}, nil
}

// A reason says why a key is refused. It is shown to whoever offered the key.
type reason string

func (r reason) Error() string { return string(r) }

const (
	errUnknownKey reason = "this key is unknown or was revoked; run `playpen invite NAME` on the host to join"
	errNotInvited reason = "this invitation was used, withdrawn or has expired; " +
		"run `playpen invite NAME` on the host for a new one"
	errEnded reason = "this key has been replaced, or ended with a reset; restore this machine's golden state, " +
		"or see `playpen machines` on the host"
	errRetired reason = "this key was retired when a newer golden state of this machine first connected; restore that one"
)

// member returns who has that key. If the peer has proven that it holds the
// private key, this redeems the invitation in its user name. Otherwise it changes nothing.
func (g *Gateway) member(c ssh.ConnMetadata, key ssh.PublicKey, proven bool) (ledger.Member, error) {
	member, err := g.Ledger.Members.ByKey(key.Marshal())
	if !errors.Is(err, ledger.ErrNotFound) {
		return member, err
	}
	role := ledger.Lasting
	if string(c.ClientVersion()) == wire.EnrollingClient {
		role = ledger.Working
	}
	secret, joining := strings.CutPrefix(c.User(), wire.JoinPrefix)
	switch {
	case !joining:
		return member, errUnknownKey
	case proven:
		member, err = g.Ledger.Members.Redeem(wire.SecretDigest(secret), key.Marshal(), role, time.Now())
	default:
		member.Name, err = g.Ledger.Members.Invited(wire.SecretDigest(secret), time.Now())
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = errNotInvited
	}
	return member, err
}

// applyRole does all that a proven key may do by logging in, or refuses it.
func (g *Gateway) applyRole(c ssh.ConnMetadata, m ledger.Member) error {
	newKey, wantsToEnrol := strings.CutPrefix(c.User(), wire.EnrolPrefix)
	switch {
	case m.Role == ledger.Ended:
		address, _, _ := net.SplitHostPort(c.RemoteAddr().String())
		if g.Ledger.Members.NoteTry(m.Key, address) {
			g.Logf("refused an earlier key of %s from %s; it is in a snapshot there, or was stolen", m.Name, address)
		}
		return errEnded
	case m.Role == ledger.Retired:
		return errRetired
	case m.Role.Enrols() && wantsToEnrol:
		return g.enrol(m, newKey)
	case m.Role.Enrols():
		return reason(wire.MustEnrol)
	case wantsToEnrol:
		return reason("this key cannot enrol another")
	case m.Role == ledger.Working:
		return g.Ledger.Members.FinishReplacing(m.Name)
	}
	return nil
}

// enrol gives a machine a new working key, and cuts off whoever has the last one.
func (g *Gateway) enrol(by ledger.Member, encoded string) error {
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	key, keyErr := ssh.NewPublicKey(ed25519.PublicKey(raw))
	if err != nil || keyErr != nil {
		return reason("what is to be enrolled is no Ed25519 key")
	}
	if err := g.Ledger.Members.Enrol(by, key.Marshal(), time.Now()); err != nil {
		g.Logf("cannot enrol a key for %s: %v", by.Name, err)
		return err
	}
	g.Logf("%s has enrolled a new key", by.Name)
	g.Disconnect(by.Name)
	return nil
}
