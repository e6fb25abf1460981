package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// findings are what a check learned.
type findings struct {
	Name, Node      string
	MayTakeSnapshot bool
	// Warnings are lines of the form "cause; next step".
	Warnings []string
}

func (s *findings) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	if !slices.Contains(s.Warnings, warning) {
		s.Warnings = append(s.Warnings, warning)
	}
}

// check looks for what would make a reset fail or incomplete, and changes nothing.
// If the error is errNoSnapshot, the findings are filled in too.
func (c *client) check(ctx context.Context) (findings, error) {
	var status findings
	if err := c.checkPrivileges(ctx, &status); err != nil {
		return status, err
	}
	p, err := c.locate(ctx)
	if err != nil {
		return status, err
	}
	status.Name, status.Node = c.clean(p.Name), c.clean(p.Node)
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
	if err == nil || errors.Is(err, errNoSnapshot) {
		err = cmp.Or(c.checkSettings(ctx, p, "", &status), err)
	}
	return status, err
}
