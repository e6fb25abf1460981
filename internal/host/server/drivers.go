package server

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"

	"playpen/internal/cli/home"
	"playpen/internal/host/gateway"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/provisioning/driver"
	"playpen/provisioning/drivers"
	"playpen/provisioning/netboot"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A resetter hands the plans that `playpen-reimage setup` stores to their drivers.
type resetter struct {
	home   home.Host
	config home.HostConfig
	ledger *ledger.Ledger
	card   wire.Card
	// share and bucket are where this computer reaches its own ports.
	share, bucket *net.TCPAddr
	gateway       *gateway.Gateway
	logf          func(format string, args ...any)
}

func (r resetter) drive(ctx context.Context, plan ledger.Plan, laptop driver.Laptop) (driver.Fresh, error) {
	d := drivers.Find(plan.Driver)
	if d == nil {
		return driver.Fresh{}, fmt.Errorf("there is no driver %q; upgrade playpen-serve", plan.Driver)
	}
	m := driver.Machine{Name: plan.Machine, Settings: plan.Settings, Timeout: plan.Timeout, Logf: r.logf, Laptop: laptop}
	if plan.Driver == ledger.NetbootDriver {
		defer r.gateway.DismissRescuer(plan.Machine)
		r.describeNetwork(plan, &m)
	}
	if _, isPool := d.(driver.Pool); isPool {
		// The old key goes first, whether or not a new machine comes of this.
		if err := r.ledger.Apply(ledger.Change{Revoke: []string{plan.Machine}}); err != nil {
			return driver.Fresh{}, err
		}
		r.gateway.Prune()
		r.describePool(ctx, plan, &m)
	}
	return d.Reset(ctx, m)
}

// describePool fills in what a driver needs to create a machine and let it join.
func (r resetter) describePool(ctx context.Context, plan ledger.Plan, m *driver.Machine) {
	m.Dir = r.home.Pool(plan.Pool)
	m.OpenImage = func(name string) (image signing.Verified[provisioning.Image], _ storage.Source, _ error) {
		parsed, err := share.ParseName(name)
		if err == nil {
			image, err = provisioning.OpenImage(ctx, r.home.Share(), parsed, r.card.Signer)
		}
		return image, r.home.Share().Blobs(), err
	}
	usual, _ := r.ledger.UsualWheels(plan.Pool) // Without them, each VM prepares what its job needs.
	m.Wheels = driver.Wheels{Names: usual, Share: r.home.Share(), Signer: r.card.Signer}
	m.Host = driver.Host{Share: r.share, Bucket: r.bucket, RelaySlots: r.home.RelaySlots(plan.Machine)}
	m.Host.Invite = func(endpoint string) (string, error) {
		card := r.card
		card.Endpoints = []string{endpoint}
		return r.ledger.Members.Reinvite(plan.Machine, card, plan.Timeout)
	}
}

// describeNetwork fills in what a driver needs to boot a rescue system over the LAN.
func (r resetter) describeNetwork(plan ledger.Plan, m *driver.Machine) {
	m.Dir, m.Config = r.home.Netboot(), r.config
	m.InviteRescuer = func(endpoint string, image share.Name) (string, error) {
		card := r.card
		card.Endpoints = []string{endpoint}
		token, secret, err := card.Invite(plan.Machine)
		if err == nil {
			err = r.ledger.Save(ledger.Served{Machine: plan.Machine, Image: image.String()})
		}
		if err == nil {
			r.gateway.InviteRescuer(plan.Machine, secret, image)
		}
		return token, err
	}
}

// sweep frees the disks of pools that have been revoked, and the boot files of such machines.
func (r resetter) sweep() {
	for _, path := range netboot.Unused(r.home.Netboot(), r.ledger.Members.IsUnknown) {
		_ = os.Remove(path)
	}
	plans, err := r.ledger.Plans()
	entries, _ := os.ReadDir(r.home.Pool(""))
	for _, e := range entries {
		dir := r.home.Pool(e.Name())
		if err != nil || slices.ContainsFunc(plans, func(p ledger.Plan) bool { return p.Pool == e.Name() }) {
			continue
		}
		if lock, err := storage.TryLock(dir); err == nil { // Setup holds the lock of one that it is making.
			_ = os.RemoveAll(dir)
			lock.Close()
		}
	}
}
