package main

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/provisioning/proxmox"
)

func proxmoxDriver() driver {
	return driver{[]cli.Flag{
		&cli.StringFlag{Name: "url", Category: "proxmox", Usage: "the `URL` of any node"},
		&cli.IntFlag{Name: "vmid", Category: "proxmox", Usage: "the number `N` of the VM or container", DefaultText: "none"},
		&cli.StringFlag{Name: "snapshot", Category: "proxmox", Usage: "the golden snapshot's `NAME`"},
		&cli.StringFlag{Name: "token-file", Category: "proxmox", Usage: "a `FILE` that holds USER@REALM!ID=SECRET"},
		&cli.StringFlag{Name: "fingerprint", Category: "proxmox", Usage: "the `SHA256` of the node's pveproxy-ssl.pem, or else its pve-ssl.pem"},
		&cli.StringFlag{Name: "ca", Category: "proxmox", Usage: "a `FILE` with the cluster's CA"},
		&cli.BoolFlag{Name: "take-snapshot", Category: "proxmox", Usage: "take the snapshot now if it is missing"},
	}, checkProxmox}
}

func checkProxmox(c *cli.Context, _ home.Host, plan ledger.Plan) (_ any, err error) {
	if err := require(c, "url", "vmid", "snapshot", "token-file"); err != nil {
		return nil, err
	}
	g := proxmox.Guest{URL: c.String("url"), VMID: c.Int("vmid"), Snapshot: c.String("snapshot"), Fingerprint: c.String("fingerprint")}
	for flag, path := range map[string]*string{"token-file": &g.TokenFile, "ca": &g.CAFile} {
		if c.IsSet(flag) { // playpen-serve reads them at each reset, from wherever it was started.
			if *path, err = filepath.Abs(c.String(flag)); err != nil {
				return nil, err
			}
		}
	}
	ctx, cancel := context.WithTimeout(c.Context, plan.Timeout)
	defer cancel()
	status, err := g.Check(ctx)
	if errors.Is(err, proxmox.ErrNoSnapshot) && c.Bool("take-snapshot") {
		if err = g.TakeSnapshot(ctx); err == nil {
			console.Say(c, "took the snapshot %s", g.Snapshot)
			_ = c.Set("new-baseline", "true")
			status, err = g.Check(ctx)
		}
	}
	if err != nil {
		return nil, err
	}
	console.Say(c, "the token can roll %s (%d on %s) back to %s", status.Name, g.VMID, status.Node, g.Snapshot)
	for _, warning := range status.Warnings {
		console.Say(c, "%s", warning)
	}
	return g, nil
}
