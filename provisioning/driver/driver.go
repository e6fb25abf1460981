// Package driver says what a reset driver is. Each driver has a package of its own, and package drivers lists them.
package driver

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/provisioning"
	"playpen/provisioning/debian"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// A Driver is one way to reset a machine.
type Driver interface {
	// Name is the value of --driver. Plans store it, so it never changes.
	Name() string
	// Flags are the driver's flags of `playpen-reimage setup`. Only those of this package may be another's too.
	Flags() []cli.Flag
	// Check is called by `playpen-reimage setup`. It tries the flags out, and returns what the plan is to store.
	Check(ctx context.Context, m Machine, flags Flags) (Checked, error)
	// Examine is called by `playpen doctor`. It says why a Reset would fail, and changes nothing.
	Examine(ctx context.Context, m Machine) error
	// Reset is called by playpen-serve. It returns once the machine's old state is erased.
	Reset(ctx context.Context, m Machine) (Fresh, error)
}

// A Pool is a Driver that creates its machines, which get a new key at each reset.
// Its settings name their golden image in the JSON field "image".
type Pool interface {
	Driver
	// Size returns how many machines the flags ask for. The pool has current of them now, and 0 if it is new.
	Size(flags Flags, current int) (int, error)
	// IsFenced reports whether machines with those stored settings can reach only the host.
	IsFenced(settings json.RawMessage) bool
	// Try starts a machine that cannot reach the host, and throws it away.
	Try(ctx context.Context, m Machine) error
}

// A Machine is what a driver is told about the machine that it works on.
type Machine struct {
	Name string
	// Settings are what Check last returned, as JSON. They are nil if the machine is new to this driver.
	Settings json.RawMessage
	// Timeout is how long Check may wait. The context of Reset carries its own deadline.
	Timeout time.Duration
	Logf    func(format string, args ...any)

	// Laptop is set only for Reset.
	Laptop Laptop
	// Dir is the driver's own folder. That of a pool lasts as long as the pool.
	Dir string

	// These are set only for the netboot driver.

	Config home.HostConfig
	// Cards, which is for Check, has the MAC addresses that the machine's rescue stick has reported.
	Cards []string
	// BuildRescue, which is for Check, builds a rescue system with no key. The caller removes its files after use.
	BuildRescue func(context.Context, debian.Options) (_ debian.BootFiles, remove func(), _ error)
	// InviteRescuer, which is for Reset, returns a one-use invitation that reads one image at endpoint.
	// The one before it ends, and so does this one when Reset returns.
	InviteRescuer func(endpoint string, image share.Name) (string, error)

	// The rest is set only for a Pool.

	// OpenImage verifies NAME or NAME@sha256:HEX, and says where its content is.
	OpenImage func(name string) (signing.Verified[provisioning.Image], storage.Source, error)
	Wheels    Wheels
	// Host is set only for Reset.
	Host Host
}

// Wheels are the wheel sets that a pool's machines are to have ready.
type Wheels struct {
	// Names has the most wanted first. Any of them may be missing from Share.
	Names  []string
	Share  share.Share
	Signer signing.PublicKey
}

// A Host is how a new machine of a pool reaches playpen-serve and joins it.
type Host struct {
	// Share and Bucket are where this computer reaches its own ports.
	Share, Bucket *net.TCPAddr
	// RelaySlots is a folder of this machine's own, in which its connections are counted.
	RelaySlots string
	// Invite returns an invitation for a machine that finds the share at endpoint.
	Invite func(endpoint string) (string, error)
}

// Decode reads the machine's settings into v.
func (m Machine) Decode(v any) error {
	if err := json.Unmarshal(m.Settings, v); err != nil {
		return fmt.Errorf("its settings cannot be read (%w); run `playpen-reimage setup` again", err)
	}
	return nil
}

// Checked is the result of Check.
type Checked struct {
	// Settings are stored as JSON, and must hold no secret.
	Settings any
	// NewBaseline says that Check has made the machine's present state its golden one.
	NewBaseline bool
}

// Fresh is a machine whose old state has been erased.
type Fresh struct {
	// To names the image or snapshot, for receipts.
	To  string
	How job.ResetHow
	// IfLate, if set, is the advice for when its runner does not return.
	IfLate string

	// The rest is set only by a Pool. Admit lets the machine join, Stop ends
	// it and waits, and Gone is closed once it has ended for any reason.
	Admit func() error
	Stop  func()
	Gone  <-chan struct{}
}
