package proxmox

import (
	"context"
	"fmt"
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
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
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
	return status, err
}
