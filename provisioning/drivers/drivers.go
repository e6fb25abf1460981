// Package drivers lists the reset drivers, for both playpen-reimage and playpen-serve.
package drivers

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/provisioning/command"
	"playpen/provisioning/driver"
	"playpen/provisioning/manual"
	"playpen/provisioning/netboot"
	"playpen/provisioning/proxmox"
	"playpen/provisioning/qemu"
)

// All returns every driver, in the order in which help names them.
func All() []driver.Driver {
	return []driver.Driver{
		qemu.Driver{},
		proxmox.Driver{},
		netboot.Driver{},
		command.Driver{},
		manual.Driver{},
	}
}

// Flags returns the flags of all drivers, each once.
func Flags() (flags []cli.Flag) {
	for _, d := range All() {
		for _, flag := range d.Flags() {
			if Owners(flag.Names()[0])[0] == d.Name() {
				flags = append(flags, flag)
			}
		}
	}
	return flags
}

// Owners returns the names of the drivers that have a flag.
func Owners(flag string) (names []string) {
	for _, d := range All() {
		if slices.ContainsFunc(d.Flags(), func(f cli.Flag) bool { return f.Names()[0] == flag }) {
			names = append(names, d.Name())
		}
	}
	return names
}

// Find returns the driver of that name, or nil.
func Find(name string) driver.Driver {
	for _, d := range All() {
		if d.Name() == name {
			return d
		}
	}
	return nil
}

// Names lists the drivers for a sentence, as in "a, b or c".
func Names() string {
	var names []string
	for _, d := range All() {
		names = append(names, d.Name())
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// IsFencedPool reports whether a driver with those stored settings makes machines that can reach only the host.
func IsFencedPool(name string, settings json.RawMessage) bool {
	pool, isPool := Find(name).(driver.Pool)
	return isPool && pool.IsFenced(settings)
}
