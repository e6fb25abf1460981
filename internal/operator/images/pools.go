package images

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"playpen/internal/cli/catalog"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
	"playpen/provisioning/drivers"
	"playpen/storage"
)

// A pool is a set of local VMs. It is quarantined at its next reset if its image is gone or does not start.
type pool struct {
	ledger.Plan
	// pinned says that it stays with one version of its image.
	pinned bool
}

// poolsUsing returns the pools whose VMs are made from any version of an image.
func poolsUsing(c *client.Client, image string) (pools []pool, _ error) {
	if !c.Home.Exists() {
		return nil, nil
	}
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	plans, err := l.Plans()
	seen := map[string]bool{}
	for _, plan := range plans {
		var settings struct{ Image string }
		firstOfPool := plan.Pool != "" && !seen[plan.Pool]
		if !firstOfPool || json.Unmarshal(plan.Settings, &settings) != nil {
			continue
		}
		seen[plan.Pool] = true
		name, _, pinned := strings.Cut(settings.Image, "@")
		// Some file systems take a name in any letter case.
		if strings.EqualFold(name, image) {
			pools = append(pools, pool{plan, pinned})
		}
	}
	return pools, err
}

// checkUnused refuses to remove an image that the next reset of a pool or of a laptop would need.
func checkUnused(c *client.Client, image string) error {
	if err := checkLaptopsKeep(c, image, ""); err != nil {
		return err
	}
	pools, err := poolsUsing(c, image)
	if err != nil || len(pools) == 0 {
		return err
	}
	return fmt.Errorf("the VMs of %s are made from %s; give them another with `playpen-reimage setup`, "+
		"or remove the pool with `playpen revoke %[1]s`", pools[0].Pool, image)
}

// checkOwner refuses to give the name of a pool's image to an image for a machine, which no VM may run.
// The machine is empty for an image that is for none.
func checkOwner(c *client.Client, image, machine string) error {
	if err := checkLaptopsKeep(c, image, machine); err != nil {
		return err
	}
	if machine == "" {
		return nil
	}
	pools, err := poolsUsing(c, image)
	for _, p := range pools {
		if !p.pinned {
			return fmt.Errorf("the VMs of %s are made from %s, and cannot run an image that is for %s; "+
				"choose another name", p.Pool, image, machine)
		}
	}
	return err
}

// tryOnPools starts a VM from a new version of an image, for each pool that would take it up.
func (n *newImage) tryOnPools(ctx context.Context, image catalog.Image) error {
	pools, err := poolsUsing(n.client, n.name)
	for _, p := range pools {
		if p.pinned {
			continue
		}
		n.say("the VMs of %s are made from %s, so one is being started to test the new version", p.Pool, n.name)
		if err := n.try(ctx, p.Plan, image); err != nil {
			return fmt.Errorf("%s stays as it was, since the VMs of %s do not start from the new version: %w; "+
				"to keep that version, give it another name", n.name, p.Pool, err)
		}
	}
	return err
}

// try boots a VM in a folder of its own, so that the pool's resets go on meanwhile.
func (n *newImage) try(ctx context.Context, plan ledger.Plan, image catalog.Image) error {
	d, ok := drivers.Find(plan.Driver).(driver.Pool)
	if !ok {
		return fmt.Errorf("there is no driver %q for a pool; upgrade playpen-reimage", plan.Driver)
	}
	dir, remove, err := newBuildDir(ctx, n.client.Home)
	if err != nil {
		return err
	}
	defer remove()
	late := fmt.Errorf("no VM within the pool's timeout of %s", text.Duration(plan.Timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, plan.Timeout, late)
	defer cancel()
	return d.Try(ctx, driver.Machine{
		Name: plan.Machine, Settings: plan.Settings, Logf: n.say, Dir: filepath.Join(dir, "vm"),
		OpenImage: func(string) (catalog.Image, storage.Source, error) { return image, n.client.Share.Blobs(), nil },
	})
}
