// Package drivers lists the reset drivers, for both playpen-reimage and playpen-serve.
package drivers

import (
	"encoding/json"
	"strings"

	"playpen/provisioning/command"
	"playpen/provisioning/driver"
	"playpen/provisioning/manual"
	"playpen/provisioning/proxmox"
	"playpen/provisioning/qemu"
)

// All returns every driver, in the order in which help names them.
func All() []driver.Driver {
	return []driver.Driver{
		qemu.Driver{},
		proxmox.Driver{},
		command.Driver{},
		manual.Driver{},
	}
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
