// Package proxmox resets a Proxmox VE virtual machine or container by rolling
// it back to a snapshot.
//
// Errors and warnings are one printable line, and never hold the token's secret.
package proxmox

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"playpen/internal/protocol/text"
)

// errNoSnapshot is matched by the error for a guest that lacks its snapshot.
var errNoSnapshot = errors.New("no snapshot")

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

// timing holds every interval, so that tests can shorten them.
type timing struct {
	poll    time.Duration // between two looks at a task or a guest
	retry   time.Duration // before another try
	request time.Duration // for one request; a 401 takes three seconds
}

var defaultTiming = timing{poll: 250 * time.Millisecond, retry: 2 * time.Second, request: 20 * time.Second}

var snapshotName = text.NewPattern(`^[A-Za-z][A-Za-z0-9_-]{1,39}$`)

func (g Guest) validate() error {
	switch {
	case g.VMID < 100 || g.VMID > 999_999_999:
		return fmt.Errorf("%d is not a Proxmox VMID; give --vmid the guest's number, from 100 to 999999999", g.VMID)
	case !snapshotName().MatchString(g.Snapshot):
		return fmt.Errorf("%q is not a snapshot name; "+
			"give --snapshot 2 to 40 letters, digits, - or _, starting with a letter", g.Snapshot)
	case g.Snapshot == "current" || g.Snapshot == "vzdump" || strings.EqualFold(g.Snapshot, "pending"):
		return fmt.Errorf("the snapshot name %q is reserved by Proxmox; give --snapshot another, such as golden", g.Snapshot)
	}
	return nil
}
