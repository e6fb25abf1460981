package netboot

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"playpen/internal/cli/home"
)

// A lan is this computer's place on the laptop's network.
type lan struct {
	name    string
	address netip.Addr
}

// lans returns each IPv4 address of each interface on which a broadcast can arrive.
func lans() (found []lan, _ error) {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		if i.Flags&net.FlagUp == 0 || i.Flags&net.FlagBroadcast == 0 {
			continue
		}
		addresses, _ := i.Addrs()
		for _, a := range addresses {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil && prefix.Addr().Is4() {
				found = append(found, lan{i.Name, prefix.Addr()})
			}
		}
	}
	return found, err
}

// isHostAddress reports whether machines are told to find the host at that address.
func (l lan) isHostAddress(config home.HostConfig) bool {
	return slices.Contains(config.Addresses, l.address.String())
}

// isServed reports whether playpen-serve listens at that address.
func (l lan) isServed(config home.HostConfig) bool {
	listen, err := netip.ParseAddr(config.Listen)
	return err != nil || listen.IsUnspecified() || listen == l.address
}

// chooseInterface returns the one with the host's address, or else the only one.
func chooseInterface(config home.HostConfig) (string, error) {
	all, err := lans()
	if err != nil {
		return "", err
	}
	var names []string
	for _, l := range all {
		if l.isHostAddress(config) {
			return l.name, nil
		}
		names = append(names, l.name)
	}
	switch names = slices.Compact(names); len(names) {
	case 0:
		return "", errors.New("this computer is on no IPv4 network; connect it to that of the machine")
	case 1:
		return names[0], nil
	}
	return "", fmt.Errorf("this computer is on several networks; name the machine's with --interface, as one of %s",
		strings.Join(names, ", "))
}

// findLAN returns the address at which the host is reached on that interface now.
func findLAN(name string, config home.HostConfig) (lan, error) {
	all, err := lans()
	if err != nil {
		return lan{}, err
	}
	all = slices.DeleteFunc(all, func(l lan) bool { return l.name != name })
	if len(all) == 0 {
		return lan{}, fmt.Errorf("this computer has no interface %.40q with an IPv4 address; "+
			"see `ip address`, and connect it or name another with `playpen-reimage setup --interface`", name)
	}
	all = slices.DeleteFunc(all, func(l lan) bool { return !l.isServed(config) })
	if len(all) == 0 {
		return lan{}, fmt.Errorf("playpen-serve listens only on %s, and not on %s; run `playpen init --listen 0.0.0.0`",
			config.Listen, name)
	}
	return all[max(0, slices.IndexFunc(all, func(l lan) bool { return l.isHostAddress(config) }))], nil
}
