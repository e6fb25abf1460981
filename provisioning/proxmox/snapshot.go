package proxmox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

func (c *client) takeSnapshot(ctx context.Context) error {
	err := c.whenFree(ctx, func(p place) error {
		form := url.Values{"snapname": {c.guest.Snapshot}, "description": {"Playpen resets this guest to here."}}
		// For a container the parameter is unknown, and refused.
		if p.Type == "qemu" {
			form.Set("vmstate", "0")
		}
		_, err := c.run(ctx, p.path()+"/snapshot", form)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot take snapshot %s of guest %d: %w", c.guest.Snapshot, c.guest.VMID, err)
	}
	return nil
}

type snapshot struct {
	Name, SnapState   string
	SnapTime, VMState json.Number
}

func (s snapshot) time() int64 {
	t, _ := s.SnapTime.Int64() // an absent time is the oldest
	return t
}

// checkSnapshot adds its warnings to status.
func (c *client) checkSnapshot(ctx context.Context, p place, status *findings) error {
	var all []snapshot
	if err := c.get(ctx, p.path()+"/snapshot", &all); err != nil {
		return err
	}
	all = slices.DeleteFunc(all, func(s snapshot) bool { return s.Name == "current" })
	g := c.guest
	i := slices.IndexFunc(all, func(s snapshot) bool { return s.Name == g.Snapshot })
	if i < 0 {
		others, next := "", fmt.Sprintf("run `%s snapshot %d %s` on Proxmox", p.tool(), g.VMID, g.Snapshot)
		if len(all) > 0 {
			others = " (it has " + c.names(all) + ")"
		}
		if status.MayTakeSnapshot {
			next = "add --take-snapshot"
		}
		return fmt.Errorf("guest %d has %w named %s%s; once its runner has joined, %s",
			g.VMID, errNoSnapshot, g.Snapshot, others, next)
	}
	golden := all[i]
	if golden.SnapState != "" {
		return fmt.Errorf("snapshot %s of guest %d is incomplete (%s); wait for its task, or delete it and take it again",
			g.Snapshot, g.VMID, c.clean(golden.SnapState))
	}
	if golden.VMState == "1" {
		status.warn("snapshot %s includes RAM, so each reset brings back a stale clock, dead connections "+
			"and the same random numbers; take it again without RAM", g.Snapshot)
	}
	later := slices.DeleteFunc(all, func(s snapshot) bool { return s.time() <= golden.time() })
	if len(later) > 0 {
		status.warn("there are snapshots later than %s (%s), and ZFS rolls back only to the newest; on ZFS, delete them",
			g.Snapshot, c.names(later))
	}
	return nil
}

func (c *client) names(snapshots []snapshot) string {
	var names []string
	for _, s := range snapshots {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return c.clean(strings.Join(names, ", "))
}
