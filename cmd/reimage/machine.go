package main

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"playpen/internal/cli/home"
	"playpen/internal/host/fleet"
	"playpen/internal/host/ledger"
	"playpen/internal/machine/uplink"
	"playpen/provisioning/debian"
)

// runnerDir is the runner's folder on a disk.
const runnerDir = "/var/lib/playpen-runner"

func withFleet(host home.Host, use func(fleet.Fleet) error) error {
	l, err := ledger.OpenIn(host)
	if err != nil {
		return err
	}
	defer l.Close()
	return use(fleet.Fleet{Ledger: l})
}

// machineName returns name as the host spells it, if a machine has or may have it.
func machineName(host home.Host, name string) (_ string, err error) {
	err = withFleet(host, func(f fleet.Fleet) error {
		name, err = f.MachineName(name)
		return err
	})
	return name, err
}

// A newKey is a machine's identity for a disk. The host keeps only its public half,
// and only once the disk is made.
type newKey struct {
	machine string
	file    debian.File
	public  ed25519.PublicKey
}

func issueKey(host home.Host, machine string) (k newKey, err error) {
	if k.machine, err = machineName(host, machine); err != nil {
		return k, err
	}
	config, err := host.Config()
	if err != nil {
		return k, err
	}
	if !slices.ContainsFunc(config.Addresses, reachable) {
		return k, errors.New("the host has no address that another machine can reach; run `playpen init --address HOST` first")
	}
	signer, err := host.PublicKey(home.SigningKey)
	if err != nil {
		return k, err
	}
	hostKey, err := host.SSHKey()
	if err != nil {
		return k, err
	}
	var id uplink.Identity
	if id, k.public, err = uplink.NewIdentity(k.machine, config.WithSpares().Endpoints(), hostKey.PublicKey(), signer); err != nil {
		return k, err
	}
	k.file = debian.File{Path: home.Runner(runnerDir).Identity(), Mode: 0o600}
	k.file.Data, err = json.MarshalIndent(id, "", "  ")
	return k, err
}

func reachable(address string) bool {
	ip, _ := netip.ParseAddr(address)
	return !ip.IsLoopback() && !strings.EqualFold(address, "localhost")
}

func (k newKey) enrol(host home.Host, rescue bool) error {
	return withFleet(host, func(f fleet.Fleet) error { return f.Enrol(k.machine, k.public, rescue) })
}
