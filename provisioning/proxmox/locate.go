package proxmox

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
)

// A place is where a guest is now. Guests migrate, so it is not kept.
type place struct {
	// Perl sends a number as a string once it has used it as one; a Number takes both.
	VMID, Template   json.Number
	Node, Type, Name string
}

func (p place) path() string {
	return "/nodes/" + url.PathEscape(p.Node) + "/" + p.Type + "/" + p.VMID.String()
}

// tool is the command that manages the guest on its node.
func (p place) tool() string {
	if p.Type == "lxc" {
		return "pct"
	}
	return "qm"
}

func (c *client) locate(ctx context.Context) (place, error) {
	var all []place
	if err := c.get(ctx, "/cluster/resources?type=vm", &all); err != nil {
		return place{}, err
	}
	for _, p := range all {
		switch {
		case p.VMID.String() != strconv.Itoa(c.guest.VMID):
			continue
		case p.Node == "" || p.Type != "qemu" && p.Type != "lxc":
			return place{}, c.strange()
		case p.Template == "1":
			return place{}, fmt.Errorf("guest %d is a template, which cannot run; "+
				"clone it, and give --vmid the clone's number", c.guest.VMID)
		}
		return p, nil
	}
	return place{}, fmt.Errorf("guest %d does not exist, or the token may not see it; "+
		"check --vmid, or on Proxmox run %s", c.guest.VMID, c.grantReset())
}

type state struct{ Status, Lock string }

// state asks the node itself, as the status in the cluster's list is stale.
func (c *client) state(ctx context.Context, p place) (state, error) {
	var s state
	err := c.get(ctx, p.path()+"/status/current", &s)
	return s, err
}
