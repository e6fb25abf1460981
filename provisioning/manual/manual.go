// Package manual is the reset driver of a machine that its operator restores by hand.
package manual

import (
	"context"

	"github.com/urfave/cli/v2"

	"playpen/provisioning/driver"
)

// Driver does nothing itself. The host calls its Reset once the operator has said that the machine is restored.
type Driver struct{}

// Name implements driver.Driver.
func (Driver) Name() string { return "manual" }

// Flags implements driver.Driver.
func (Driver) Flags() []cli.Flag { return nil }

// Check implements driver.Driver.
func (Driver) Check(context.Context, driver.Machine, driver.Flags) (driver.Checked, error) {
	return driver.Checked{Settings: struct{}{}}, nil
}

// Reset implements driver.Driver.
func (Driver) Reset(context.Context, driver.Machine) (driver.Fresh, error) {
	return driver.Fresh{To: "a restore by hand, on the operator's word"}, nil
}
