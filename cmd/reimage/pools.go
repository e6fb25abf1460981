package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"playpen/internal/cli/home"
	"playpen/internal/host/fleet"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
	"playpen/provisioning/qemu"
	"playpen/signing"
)

type signedImage = signing.Verified[provisioning.Image]

// A pool is a set of local VMs. It is quarantined at its next reset if its image is gone or does not start.
type pool struct {
	plan     ledger.Plan
	settings qemu.Settings
	// pinned says that it stays with one version of its image.
	pinned bool
}

// poolsUsing returns the pools whose VMs are made from any version of an image.
func poolsUsing(host home.Host, image string) (pools []pool, _ error) {
	if !host.Exists() {
		return nil, nil
	}
	err := withFleet(host, func(f fleet.Fleet) error {
		plans, err := f.Ledger.Plans()
		seen := map[string]bool{}
		for _, plan := range plans {
			p := pool{plan: plan}
			if plan.Pool == "" || seen[plan.Pool] || json.Unmarshal(plan.Settings, &p.settings) != nil {
				continue
			}
			seen[plan.Pool] = true
			var name string
			name, _, p.pinned = strings.Cut(p.settings.Image, "@")
			// Some file systems take a name in any letter case.
			if strings.EqualFold(name, image) {
				pools = append(pools, p)
			}
		}
		return err
	})
	return pools, err
}

// checkUnused refuses to remove an image that a pool's next reset would need.
func checkUnused(host home.Host, image string) error {
	pools, err := poolsUsing(host, image)
	if err != nil || len(pools) == 0 {
		return err
	}
	return fmt.Errorf("the VMs of %s are made from %s; give them another with `playpen-reimage setup`, "+
		"or run `playpen revoke %[1]s`", pools[0].plan.Pool, image)
}

// checkOwner refuses to give the name of a pool's image to an image for a machine, which no VM may run.
// The machine is empty for an image that is for none.
func checkOwner(host home.Host, image, machine string) error {
	if machine == "" {
		return nil
	}
	pools, err := poolsUsing(host, image)
	for _, p := range pools {
		if !p.pinned {
			return fmt.Errorf("the VMs of %s are made from %s, and cannot run an image that is for %s; "+
				"choose another name", p.plan.Pool, image, machine)
		}
	}
	return err
}

// tryOnPools starts a VM from a new version of an image, for each pool that would take it up.
func tryOnPools(ctx context.Context, host home.Host, image signedImage, say func(string, ...any)) error {
	name := image.Predicate().Name
	pools, err := poolsUsing(host, name)
	for _, p := range pools {
		if p.pinned {
			continue
		}
		say("the VMs of %s are made from %s, so one is started from the new version first", p.plan.Pool, name)
		if err := p.try(ctx, host, image, say); err != nil {
			return fmt.Errorf("%s stays as it was, since the VMs of %s do not start from the new version: %w; "+
				"to keep that version, give it another name", name, p.plan.Pool, err)
		}
	}
	return err
}

// try boots in a folder of its own, so that the pool's resets go on meanwhile.
func (p pool) try(ctx context.Context, host home.Host, image signedImage, say func(string, ...any)) error {
	dir, lock, err := newBuildDir(ctx, host)
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() { _ = os.RemoveAll(dir) }()
	late := fmt.Errorf("no VM within the pool's timeout of %s", text.Duration(p.plan.Timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, p.plan.Timeout, late)
	defer cancel()
	vm, err := qemu.Start(ctx, qemu.Options{
		Settings: p.settings, Dir: filepath.Join(dir, "vm"),
		Golden: image, Content: host.Share().Blobs(), Logf: say,
	})
	if err != nil {
		return err
	}
	vm.Stop()
	return nil
}
