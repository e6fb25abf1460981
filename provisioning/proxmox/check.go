package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Status is what Check learned.
type Status struct {
	Name string `json:"name"`
	Node string `json:"node"`
	// Kind is "VM" or "container".
	Kind            string `json:"kind"`
	MayTakeSnapshot bool   `json:"may_take_snapshot"`
	// Warnings are lines of the form "cause; next step".
	Warnings []string `json:"warnings,omitempty"`
}

func (s *Status) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if !slices.Contains(s.Warnings, warning) {
		s.Warnings = append(s.Warnings, warning)
	}
}

func (c *client) check(ctx context.Context) (Status, error) {
	var status Status
	if err := c.checkPrivileges(ctx, &status); err != nil {
		return status, err
	}
	p, err := c.locate(ctx)
	if err != nil {
		return status, err
	}
	status.Name, status.Node, status.Kind = c.clean(p.Name), c.clean(p.Node), "VM"
	if p.Type == "lxc" {
		status.Kind = "container"
	}
	s, err := c.state(ctx, p)
	if err != nil {
		return status, err
	}
	if s.Lock != "" {
		status.warn("guest %d is locked (%s); if that lasts, then %s", c.guest.VMID, c.clean(s.Lock), c.unlock(p.tool()))
	}
	err = c.checkSnapshot(ctx, p, &status)
	if err == nil {
		err = c.checkSettings(ctx, p, c.guest.Snapshot, &status)
	}
	// Until the first reset jobs meet the present settings, and a missing snapshot would be taken with them.
	if err == nil || errors.Is(err, ErrNoSnapshot) {
		err = cmp.Or(c.checkSettings(ctx, p, "", &status), err)
	}
	return status, err
}
