// Package command resets a machine with a program of the operator's own.
package command

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
	"playpen/provisioning/internal/program"
)

// Driver runs a program that gets the machine's name as its one argument and in $PLAYPEN_MACHINE, through no shell.
type Driver struct{}

// The settings hold the absolute path of an executable.
type settings struct {
	Path string `json:"path"`
}

// Name implements driver.Driver.
func (Driver) Name() string { return "command" }

// Flags implements driver.Driver.
func (Driver) Flags() []cli.Flag {
	return []cli.Flag{&cli.StringFlag{
		Name: "command", Category: "command",
		Usage: "the `PROGRAM` that resets the machine; it gets the machine's name as its argument",
	}}
}

// Check looks the program up as a shell would.
func (Driver) Check(_ context.Context, _ driver.Machine, flags driver.Flags) (driver.Checked, error) {
	if err := flags.Require("command"); err != nil {
		return driver.Checked{}, err
	}
	path, err := program.Find(flags["command"].(string))
	return driver.Checked{Settings: settings{path}}, err
}

// Examine looks for the program.
func (Driver) Examine(_ context.Context, m driver.Machine) error {
	var p settings
	if err := m.Decode(&p); err != nil {
		return err
	}
	return program.Check(p.Path)
}

// Reset runs the program. The last line that it prints on stdout may name what the machine was reset to.
func (Driver) Reset(ctx context.Context, m driver.Machine) (driver.Fresh, error) {
	var p settings
	if err := m.Decode(&p); err != nil {
		return driver.Fresh{}, err
	}
	lastLine, err := program.Run(ctx, p.Path, m.Name)
	to := cmp.Or(text.Clip(lastLine, 200), "the state that "+filepath.Base(p.Path)+" leaves")
	return driver.Fresh{To: to, How: job.Forced}, err
}
