// Package proxmox resets a Proxmox VE virtual machine or container by rolling
// it back to a snapshot.
//
// Errors and warnings are one printable line, and never hold the token's
// secret. Where a context has no deadline, an operation gets half an hour.
package proxmox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// ErrNoSnapshot is matched by the error for a guest that lacks its snapshot.
var ErrNoSnapshot = errors.New("no snapshot")

// A Guest names a VM or container, its golden snapshot, and the way to its
// cluster. It holds no secret. Each operation reads the files anew.
type Guest struct {
	// URL is the address of any node's web interface. No port means 8006.
	URL      string `json:"url"`
	VMID     int    `json:"vmid"`
	Snapshot string `json:"snapshot"`
	// TokenFile holds USER@REALM!ID=SECRET.
	TokenFile string `json:"token_file"`
	// Fingerprint is the SHA-256 of the server's certificate, and CAFile holds
	// its issuer in PEM. At most one is set; with neither, the system's roots decide.
	Fingerprint string `json:"fingerprint,omitempty"`
	CAFile      string `json:"ca_file,omitempty"`
}

// Check says whether Reset has the token, privileges and snapshot that it
// needs, and would put back all that the guest can write to. It changes nothing.
// With ErrNoSnapshot the Status is filled in too.
func (g Guest) Check(ctx context.Context) (status Status, err error) {
	err = g.with(ctx, usualPace(), func(c *client, ctx context.Context) error {
		status, err = c.check(ctx)
		return err
	})
	return status, err
}

// TakeSnapshot takes the snapshot, without RAM. It never replaces one.
func (g Guest) TakeSnapshot(ctx context.Context) error {
	return g.with(ctx, usualPace(), (*client).takeSnapshot)
}

// Reset rolls the guest back and returns once Proxmox says that it runs, which
// is before it has booted. It waits out a backup or a migration for as long as
// ctx allows. A task that has begun goes on in Proxmox when ctx ends; calling
// Reset again is safe even then.
func (g Guest) Reset(ctx context.Context) error {
	return g.with(ctx, usualPace(), (*client).reset)
}

// A pace holds every interval, so that tests can shorten them.
type pace struct {
	poll    time.Duration // between two looks at a task or a guest
	retry   time.Duration // before another try
	request time.Duration // for one request; a 401 takes three seconds
	overall time.Duration // for an operation whose context has no deadline
}

func usualPace() pace {
	return pace{poll: 250 * time.Millisecond, retry: 2 * time.Second, request: 20 * time.Second, overall: 30 * time.Minute}
}

func (g Guest) with(ctx context.Context, p pace, operation func(*client, context.Context) error) error {
	c, err := newClient(g, p)
	if err != nil {
		return err
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.overall)
		defer cancel()
	}
	return operation(c, ctx)
}

var snapshotName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{1,39}$`)

func (g Guest) validate() error {
	switch {
	case g.VMID < 100 || g.VMID > 999_999_999:
		return fmt.Errorf("%d is not a Proxmox VMID; give --vmid the guest's number, from 100 to 999999999", g.VMID)
	case !snapshotName.MatchString(g.Snapshot):
		return fmt.Errorf("%q is not a snapshot name; give --snapshot 2 to 40 letters, digits, - or _, starting with a letter", g.Snapshot)
	case g.Snapshot == "current" || g.Snapshot == "vzdump" || strings.EqualFold(g.Snapshot, "pending"):
		return fmt.Errorf("the snapshot name %q is reserved by Proxmox; give --snapshot another, such as golden", g.Snapshot)
	}
	return nil
}
