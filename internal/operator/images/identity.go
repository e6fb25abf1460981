package images

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/debian"
)

// An IdentityFunc makes a machine's identity, which is stored as JSON, and returns its public key too.
// The format belongs to the machine's side, which this package may not import.
type IdentityFunc func(name string, host wire.Card) (any, ed25519.PublicKey, error)

// A machineKey is the public half of the identity on a disk. The host is told of it only once the disk is made.
type machineKey struct {
	machine string
	public  ed25519.PublicKey
}

// addIdentity makes an identity for s.For, and adds it as the last file, which no other can replace.
func (s *System) addIdentity(c *client.Client) (key machineKey, err error) {
	if key.machine, err = machineName(c, *s.For); err != nil {
		return key, err
	}
	config, err := c.Home.Config()
	if err != nil {
		return key, err
	}
	if !slices.ContainsFunc(config.Addresses, reachable) {
		return key, errors.New("the host has no address that another machine can reach; " +
			"run `playpen init --address HOST` first")
	}
	card, err := fleet.CardOf(c.Home)
	if err != nil {
		return key, err
	}
	identity, public, err := s.NewIdentity(key.machine, card)
	if err != nil {
		return key, err
	}
	data, err := json.MarshalIndent(identity, "", "  ")
	s.Files = append(s.Files, debian.File{Path: home.Runner(runnerDir).Identity(), Data: data, Mode: 0o600})
	s.Hostname, key.public = *s.For, public
	return key, err
}

func reachable(address string) bool {
	ip, _ := netip.ParseAddr(address)
	return !ip.IsLoopback() && !strings.EqualFold(address, "localhost")
}

// machineName returns name as the host spells it, if a machine has or may have it.
func machineName(c *client.Client, name string) (string, error) {
	l, err := c.Ledger()
	if err != nil {
		return "", err
	}
	return l.Members.MachineName(name)
}
