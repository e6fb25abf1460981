package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"playpen/internal/host"
	"playpen/internal/host/fleet"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/provisioning/command"
	"playpen/provisioning/proxmox"
	"playpen/provisioning/qemu"
	"playpen/storage"
	"playpen/storage/share"
)

// drivers carries out the plans that `playpen-reimage setup` stores.
type drivers struct {
	server
	fleet fleet.Fleet
	card  wire.Card
	// share and bucket are where this computer reaches its own ports.
	share, bucket *net.TCPAddr
	// prune cuts off the keys that have been revoked.
	prune func()
}

func (d *drivers) drive(ctx context.Context, plan ledger.Plan) (host.Fresh, error) {
	switch plan.Driver {
	case ledger.ManualDriver:
		return host.Fresh{To: "a restore by hand, on the operator's word"}, nil
	case "command":
		return with(plan, func(p command.Program) (host.Fresh, error) {
			said, err := p.Reset(ctx, plan.Machine)
			return host.Fresh{To: cmp.Or(text.Clip(said, 200), "the state that "+filepath.Base(p.Path)+" leaves")}, err
		})
	case "proxmox":
		return with(plan, func(g proxmox.Guest) (host.Fresh, error) {
			return host.Fresh{To: fmt.Sprintf("snapshot %s of Proxmox guest %d", g.Snapshot, g.VMID)}, g.Reset(ctx)
		})
	case "qemu":
		return with(plan, func(s qemu.Settings) (host.Fresh, error) { return d.startVM(ctx, plan, s) })
	}
	return host.Fresh{}, fmt.Errorf("there is no driver %q; upgrade playpen-serve", plan.Driver)
}

func with[S any](plan ledger.Plan, use func(S) (host.Fresh, error)) (host.Fresh, error) {
	var settings S
	if err := json.Unmarshal(plan.Settings, &settings); err != nil {
		return host.Fresh{}, fmt.Errorf("its settings cannot be read (%w); run `playpen-reimage setup` again", err)
	}
	return use(settings)
}

func (d *drivers) startVM(ctx context.Context, plan ledger.Plan, settings qemu.Settings) (fresh host.Fresh, _ error) {
	// The old key goes first, whether or not a new VM comes of this.
	if err := d.fleet.Expel(plan.Machine); err != nil {
		return fresh, err
	}
	d.prune()
	name, err := share.ParseName(settings.Image)
	if err != nil {
		return fresh, err
	}
	o := qemu.Options{Settings: settings, Dir: d.home.Pool(plan.Pool), Content: d.home.Share().Blobs(), Forward: map[int]string{}, Logf: d.logf}
	if o.Golden, err = provisioning.OpenImage(ctx, d.home.Share(), name, d.card.Signer); err != nil {
		return fresh, err
	}
	self, err := os.Executable()
	if err != nil {
		return fresh, err
	}
	for _, to := range []*net.TCPAddr{d.share, d.bucket} {
		o.Forward[to.Port] = text.Command([]string{self, "--relay", to.String(), "--relay-slots", d.home.RelaySlots(plan.Machine)})
	}
	vm, err := qemu.Start(ctx, o)
	if err != nil {
		return fresh, err
	}
	card := d.card
	card.Endpoints = []string{net.JoinHostPort(qemu.HostAddress, strconv.Itoa(d.share.Port))}
	name.Pin = o.Golden.Pin()
	return host.Fresh{To: "image " + name.String(), Stop: vm.Stop, Gone: vm.Gone(), Admit: func() error {
		token, err := d.fleet.Reinvite(plan.Machine, card, plan.Timeout)
		if err != nil {
			return err
		}
		return vm.Admit(token)
	}}, nil
}

// sweepPools frees the disks of pools that have been revoked.
func (d *drivers) sweepPools() {
	plans, err := d.fleet.Ledger.Plans()
	entries, _ := os.ReadDir(d.home.Pool(""))
	for _, e := range entries {
		dir := d.home.Pool(e.Name())
		if err != nil || slices.ContainsFunc(plans, func(p ledger.Plan) bool { return p.Pool == e.Name() }) {
			continue
		}
		if lock, err := storage.TryLock(dir); err == nil { // Not one that setup is making.
			_ = os.RemoveAll(dir)
			lock.Close()
		}
	}
}
