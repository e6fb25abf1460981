package proxmox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/job"
	"playpen/provisioning/driver"
)

// Driver rolls a guest back to its snapshot. Its settings are a Guest.
type Driver struct{}

// Name implements driver.Driver.
func (Driver) Name() string { return "proxmox" }

// Flags implements driver.Driver.
func (Driver) Flags() []cli.Flag {
	const category = "proxmox"
	return []cli.Flag{
		&cli.StringFlag{Name: "url", Category: category, Usage: "the `URL` of any Proxmox node, such as https://pve:8006"},
		&cli.IntFlag{Name: "vmid", Category: category, Usage: "the `VMID` of the VM or container"},
		&cli.StringFlag{Name: "snapshot", Category: category, Usage: "the `NAME` of the snapshot to roll back to"},
		&cli.StringFlag{
			Name: "token-file", Category: category,
			Usage: "a `FILE` that holds an API token, as USER@REALM!ID=SECRET",
		},
		&cli.StringFlag{
			Name: "fingerprint", Category: category,
			Usage: "trust the certificate with this `SHA256` fingerprint: the node's " +
				"pveproxy-ssl.pem, or pve-ssl.pem if it has none",
		},
		&cli.StringFlag{Name: "ca", Category: category, Usage: "trust the cluster's certificate authority in `FILE`"},
		&cli.BoolFlag{Name: "take-snapshot", Category: category, Usage: "take the snapshot now if it is missing"},
	}
}

// Check says whether Reset has the token, privileges and snapshot that it needs, and would put back
// all that the guest can write to. It changes nothing, unless it is told to take a missing snapshot.
func (Driver) Check(ctx context.Context, m driver.Machine, flags driver.Flags) (driver.Checked, error) {
	g, err := guestFrom(flags)
	if err != nil {
		return driver.Checked{}, err
	}
	c, err := newClient(g, defaultTiming)
	if err != nil {
		return driver.Checked{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	status, err := c.check(ctx)
	take := errors.Is(err, errNoSnapshot) && flags["take-snapshot"] == true
	if take {
		if err := c.takeSnapshot(ctx); err != nil {
			return driver.Checked{}, err
		}
		m.Logf("took the snapshot %s", g.Snapshot)
		status, err = c.check(ctx)
	}
	if err != nil {
		return driver.Checked{}, err
	}
	m.Logf("the token can roll %s (%d on %s) back to %s", status.Name, g.VMID, status.Node, g.Snapshot)
	for _, warning := range status.Warnings {
		m.Logf("%s", warning)
	}
	return driver.Checked{Settings: g, NewBaseline: take}, nil
}

func guestFrom(flags driver.Flags) (g Guest, err error) {
	if err := flags.Require("url", "vmid", "snapshot", "token-file"); err != nil {
		return g, err
	}
	driver.Get(flags, "url", &g.URL)
	driver.Get(flags, "vmid", &g.VMID)
	driver.Get(flags, "snapshot", &g.Snapshot)
	driver.Get(flags, "fingerprint", &g.Fingerprint)
	// playpen-serve reads these files at each reset, from wherever it was started.
	for flag, path := range map[string]*string{"token-file": &g.TokenFile, "ca": &g.CAFile} {
		if driver.Get(flags, flag, path) {
			if *path, err = filepath.Abs(*path); err != nil {
				return g, err
			}
		}
	}
	return g, nil
}

// Examine asks Proxmox what Check does.
func (Driver) Examine(ctx context.Context, m driver.Machine) error {
	c, _, err := storedClient(m)
	if err == nil {
		_, err = c.check(ctx)
	}
	return err
}

// storedClient returns the guest that was set up for m, and a client for it.
func storedClient(m driver.Machine) (*client, Guest, error) {
	var g Guest
	if err := m.Decode(&g); err != nil {
		return nil, g, err
	}
	c, err := newClient(g, defaultTiming)
	return c, g, err
}

// Reset rolls the guest back and returns once Proxmox says that it runs, which is before it has booted.
// It waits out a backup or a migration for as long as ctx allows. A task that has begun goes on in
// Proxmox when ctx ends; calling Reset again is safe even then.
func (Driver) Reset(ctx context.Context, m driver.Machine) (driver.Fresh, error) {
	c, g, err := storedClient(m)
	if err != nil {
		return driver.Fresh{}, err
	}
	to := fmt.Sprintf("snapshot %s of Proxmox guest %d", g.Snapshot, g.VMID)
	return driver.Fresh{To: to, How: job.Forced}, c.reset(ctx)
}
