package proxmox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	mayAudit    = "VM.Audit"
	mayPower    = "VM.PowerMgmt"
	mayRollBack = "VM.Snapshot.Rollback"
	mayTake     = "VM.Snapshot" // also rolls back, and deletes snapshots
)

// permissions maps a path and a privilege to whether it propagates: a
// privilege is held even if that is 0, unless it is null.
type permissions map[string]map[string]any

func (p permissions) on(path string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p[path])), func(name string) bool { return p[path][name] == nil })
}

// checkPrivileges fills in MayTakeSnapshot, and adds its warnings to status.
func (c *client) checkPrivileges(ctx context.Context, status *findings) error {
	path := fmt.Sprintf("/vms/%d", c.guest.VMID)
	// The whole tree leaves out a guest whose rights are inherited, so ask for both.
	var here, everywhere permissions
	if err := c.get(ctx, "/access/permissions?path="+path, &here); err != nil {
		return err
	}
	held, needed := here.on(path), []string{mayAudit, mayPower, mayRollBack}
	status.MayTakeSnapshot = slices.Contains(held, mayTake)
	missing := slices.DeleteFunc(slices.Clone(needed), func(name string) bool {
		return slices.Contains(held, name) || name == mayRollBack && status.MayTakeSnapshot
	})
	if len(missing) > 0 {
		return fmt.Errorf("the token %s lacks %s on %s; on Proxmox run %s",
			c.token.id, strings.Join(missing, ", "), path, c.grantReset())
	}
	extra := slices.DeleteFunc(held, func(name string) bool { return slices.Contains(needed, name) })
	if len(extra) > 0 {
		status.warn("the token has more rights on %s than a reset needs (%s); once the snapshot exists, leave it only %s",
			path, c.few(extra), strings.Join(needed, ", "))
	}
	if err := c.get(ctx, "/access/permissions", &everywhere); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(everywhere)), func(p string) bool {
		return p == path || len(everywhere.on(p)) == 0
	})
	if len(others) > 0 {
		status.warn("the token has rights beyond this guest (on %s); "+
			"use one with privilege separation and a role on %s alone", c.few(others), path)
	}
	return nil
}

func (c *client) few(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", c.few(names[:most]), len(names)-most)
	}
	return c.clean(strings.Join(names, ", "))
}

func (c *client) grantReset() string {
	return c.grant("PlaypenReset", mayAudit, mayPower, mayRollBack)
}

// grant names the user too, as a token has no privilege that its user lacks.
func (c *client) grant(role string, privileges ...string) string {
	return fmt.Sprintf("`pveum role add %s --privs %s` and "+
		"`pveum acl modify /vms/%d --roles %[1]s --users %[4]s --tokens %[5]s`",
		role, strings.Join(privileges, ","), c.guest.VMID, quote(c.token.user), quote(c.token.id))
}
