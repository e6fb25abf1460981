// Package manual is the reset driver of a machine that its operator restores by hand.
package manual

import (
	"context"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/job"
	"playpen/provisioning/driver"
)

// Driver does nothing itself. The host calls its Reset once the machine is restored,
// as its rescue stick or the operator has said.
type Driver struct{}

// Name implements driver.Driver.
func (Driver) Name() string { return "manual" }

// Flags implements driver.Driver.
func (Driver) Flags() []cli.Flag { return driver.RestoreFlags() }

// Check implements driver.Driver.
func (Driver) Check(context.Context, driver.Machine, driver.Flags) (driver.Checked, error) {
	return driver.Checked{Settings: struct{}{}}, nil
}

// Examine implements driver.Driver.
func (Driver) Examine(context.Context, driver.Machine) error { return nil }

// Reset implements driver.Driver.
func (Driver) Reset(_ context.Context, m driver.Machine) (driver.Fresh, error) {
	if rescue := m.Laptop.Rescue(); rescue.Image != "" {
		return rescue.Fresh(job.DoneByHand), nil
	}
	return driver.Fresh{To: "a restore by hand, on the operator's word", How: job.DoneByHand}, nil
}
