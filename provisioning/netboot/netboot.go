// Package netboot resets a wired laptop with nobody there. The laptop boots from the network first, where nobody
// usually answers. During its reset this driver does, beside the router's own DHCP, with a rescue system.
//
// Its firmware asks by DHCP and fetches iPXE by TFTP. A confined process answers both; see listener.go.
// Then iPXE fetches the rescue system by HTTP from playpen-serve itself; see station.go.
package netboot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"playpen/provisioning/debian"
	"playpen/provisioning/driver"
	"playpen/provisioning/internal/program"
)

// Driver boots a rescue system over the LAN, which restores the machine's disk.
type Driver struct{}

type settings struct {
	MAC       string `json:"mac"`
	Interface string `json:"interface"`
	// Power is the absolute path of a program that switches the machine's power, if there is one.
	Power  string `json:"power,omitempty"`
	Suite  string `json:"suite"`
	Mirror string `json:"mirror,omitempty"`
}

// Name implements driver.Driver.
func (Driver) Name() string { return "netboot" }

// Flags implements driver.Driver.
func (Driver) Flags() []cli.Flag {
	flag := func(name, usage, otherwise string) cli.Flag {
		return &cli.StringFlag{Name: name, Category: "netboot", Usage: usage, DefaultText: otherwise}
	}
	return append(driver.RestoreFlags(),
		flag("mac", "the `MAC` address of the machine's wired network card", "the one that the rescue stick has reported"),
		flag("interface", "answer the machine's boot requests on this computer's `INTERFACE`",
			"the one with the host's address"),
		flag("power", "a `PROGRAM` that switches the machine's power; it is run with the "+
			"arguments `MACHINE off`, and later `MACHINE on`", ""),
		flag("suite", "make the rescue system from the Debian release `NAME`", debian.DefaultSuite),
		flag("mirror", "fetch the rescue system's packages from `URL`", "Debian's own"),
		flag("cache", "keep the installed packages in `DIR`, to speed up later builds", ""),
	)
}

// Check sees that this computer can answer on the LAN, and builds the boot files unless they are up to date.
func (Driver) Check(ctx context.Context, m driver.Machine, flags driver.Flags) (none driver.Checked, _ error) {
	if err := debian.Supported(); err != nil {
		return none, err
	}
	s, err := settingsFrom(m, flags)
	if err != nil {
		return none, err
	}
	if err := s.checkHost(ctx, m); errors.Is(err, syscall.EADDRINUSE) { // Another machine's reset may hold the port.
		m.Logf("%v", err)
	} else if err != nil {
		return none, err
	}
	options := debian.Options{Suite: s.Suite, Mirror: s.Mirror}
	driver.Get(flags, "cache", &options.Cache)
	if err := updateBootFile(ctx, m, options); err != nil {
		return none, err
	}
	m.Logf("during a reset, %s is answered on %s; the firewall must let in UDP 67, 69 and 4011, and TCP %d",
		s.MAC, s.Interface, m.Config.BootPort())
	return driver.Checked{Settings: s}, nil
}

// Examine implements driver.Driver.
func (Driver) Examine(ctx context.Context, m driver.Machine) error {
	var s settings
	if err := m.Decode(&s); err != nil {
		return err
	}
	files, err := openBootFile(m)
	if err != nil {
		return err
	}
	files.Close()
	if err := s.checkHost(ctx, m); !errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	return nil
}

// checkHost says why this computer could not restart the machine, or answer it.
func (s settings) checkHost(ctx context.Context, m driver.Machine) error {
	if s.Power != "" {
		if err := program.Check(s.Power); err != nil {
			return err
		}
	}
	if _, err := findLAN(s.Interface, m.Config); err != nil {
		return err
	}
	if _, err := readLoaders(); err != nil {
		return err
	}
	ports, err := openPorts(ctx, m.Dir, s.Interface)
	closeAll(ports)
	return err
}

// settingsFrom applies the flags that were given to the machine's settings, and fills in what is still missing.
func settingsFrom(m driver.Machine, flags driver.Flags) (s settings, err error) {
	s.Suite = debian.DefaultSuite
	if m.Settings != nil {
		if err := m.Decode(&s); err != nil {
			return s, err
		}
	}
	driver.Get(flags, "mac", &s.MAC)
	driver.Get(flags, "interface", &s.Interface)
	driver.Get(flags, "suite", &s.Suite)
	driver.Get(flags, "mirror", &s.Mirror)
	if driver.Get(flags, "power", &s.Power) && s.Power != "" {
		if s.Power, err = program.Find(s.Power); err != nil {
			return s, err
		}
	}
	if s.MAC, err = chooseCard(s.MAC, m.Cards); err != nil {
		return s, err
	}
	if s.Interface == "" {
		s.Interface, err = chooseInterface(m.Config)
	}
	return s, err
}

// chooseCard returns the given MAC address in its usual spelling, or else the only one that was reported.
func chooseCard(given string, reported []string) (string, error) {
	switch {
	case given == "" && len(reported) == 1:
		return reported[0], nil
	case given == "" && len(reported) == 0:
		return "", driver.UsageError("--mac is missing, and no rescue stick has reported a wired card of this machine; " +
			"boot its stick once, or look with `ip link` there")
	case given == "":
		return "", driver.UsageError("--mac is missing; give one of " + strings.Join(reported, ", "))
	}
	mac, err := net.ParseMAC(strings.TrimSpace(given))
	if err != nil || len(mac) != 6 || mac[0]&1 != 0 { // That bit marks the address of a group.
		return "", fmt.Errorf("%.40q is not the MAC address of a network card; write it like 52:54:00:12:34:56", given)
	}
	return mac.String(), nil
}
