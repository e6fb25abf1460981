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
	"playpen/storage/share"
)

// A caller is whoever holds a key.
type caller struct {
	ledger.Member
	// onlyImage is set for a rescue system that was invited, which the ledger does not know.
	onlyImage share.Name
}

func (c caller) isInvitedRescuer() bool { return c.onlyImage.IsPinned() }

type callerKey struct{}

func callerOf(p *ssh.Permissions) caller { return p.ExtraData[callerKey{}].(caller) }

// admit is called once a peer has shown that it holds key, with a signature of that algorithm.
func (g *Gateway) admit(
	c ssh.ConnMetadata, key ssh.PublicKey, known *ssh.Permissions, algorithm string,
) (*ssh.Permissions, error) {
	if algorithm == ssh.KeyAlgoRSA && !callerOf(known).Reader {
		return nil, errors.New("only a reader may sign with SHA-1")
	}
	return g.identify(c, key, true)
}

func (g *Gateway) identify(c ssh.ConnMetadata, key ssh.PublicKey, proven bool) (*ssh.Permissions, error) {
	who, err := g.caller(c, key, proven)
	if err == nil && proven {
		err = g.applyRole(c, who.Member)
	}
	// Only Playpen is told that a key is unknown. A stock client would print that for each key of its agent.
	isPlaypen := string(c.ClientVersion()) == g.config.ServerVersion
	switch {
	case errors.As(err, new(reason)) && (isPlaypen || !errors.Is(err, errUnknownKey)):
		return nil, &ssh.BannerError{Err: err, Message: err.Error()}
	case err != nil:
		return nil, err
	}
	return &ssh.Permissions{ExtraData: map[any]any{callerKey{}: who}}, nil
}

// A reason says why a key is refused. It is shown to whoever offered the key.
type reason string

func (r reason) Error() string { return string(r) }

const (
	errUnknownKey reason = "this key is unknown or was revoked; " +
		"on the host, see `playpen machines`, and reset this machine or invite it"
	errNotInvited reason = "this invitation was used, withdrawn or has expired; " +
		"run `playpen invite NAME` on the host for a new one"
	errEnded reason = "this key has been replaced, or ended with a reset; restore this machine's image or snapshot, or " +
		"see `playpen machines` on the host"
	errSpent reason = "this machine has been set up for resets over the network, " +
		"so its golden key enrols only at the end of a reset; " +
		"run `playpen-reimage reset` on the host, and then restart this machine"
	errRetired reason = "this key was retired when a newer image or snapshot of this " +
		"machine first connected; restore that one"
)

// caller returns who has that key. If the peer has proven that it holds the
// private key, this redeems the invitation in its user name. Otherwise it changes nothing.
func (g *Gateway) caller(c ssh.ConnMetadata, key ssh.PublicKey, proven bool) (caller, error) {
	member, err := g.Ledger.Members.ByKey(key.Marshal())
	if !errors.Is(err, ledger.ErrNotFound) {
		return caller{Member: member}, err
	}
	if rescuer, found := g.invited.byKey(key.Marshal()); found {
		return rescuer, nil
	}
	secret, joining := strings.CutPrefix(c.User(), wire.JoinPrefix)
	if !joining {
		return caller{}, errUnknownKey
	}
	digest := wire.SecretDigest(secret)
	if rescuer, found := g.invited.redeem(digest, key.Marshal(), proven); found {
		return rescuer, nil
	}
	role := ledger.Lasting
	if string(c.ClientVersion()) == wire.EnrollingClient {
		role = ledger.Working
	}
	if proven {
		member, err = g.Ledger.Members.Redeem(digest, key.Marshal(), role, time.Now())
		if err == nil { // The machine may have been here before, under another key.
			g.Disconnect(member.Name)
		}
	} else {
		member.Name, err = g.Ledger.Members.Invited(digest, time.Now())
	}
	if errors.Is(err, ledger.ErrNotFound) {
		err = errNotInvited
	}
	return caller{Member: member}, err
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
	case m.Role == ledger.Dormant:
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
		return g.Ledger.Members.FinishEnrolling(m.Key)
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
		if errors.Is(err, ledger.ErrSpent) {
			return errSpent
		}
		return err
	}
	g.Logf("%s has enrolled a new key", by.Name)
	g.Disconnect(by.Name)
	return nil
}
