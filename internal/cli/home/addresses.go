package home

import (
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"time"
)

// maxFallbacks bounds the addresses that are added, as a machine waits for each in turn.
const maxFallbacks = 3

// WithFallbacks adds the ways to this computer that may still work when its addresses
// have changed: its other addresses on private networks, and its .local name. A host
// that listens on one address has none, and neither has one that is known only by loopback.
func (c HostConfig) WithFallbacks() HostConfig {
	ip, _ := netip.ParseAddr(c.Listen)
	if !ip.IsUnspecified() || !anyRemote(c.Addresses) {
		return c
	}
	c.Addresses = slices.Clone(c.Addresses)
	for _, fallback := range append(privateAddresses(), localName(hostname())) {
		known := slices.ContainsFunc(c.Addresses, func(a string) bool { return strings.EqualFold(a, fallback) })
		if isHost(fallback) && !known {
			c.Addresses = append(c.Addresses, fallback)
		}
	}
	return c
}

func anyRemote(addresses []string) bool {
	return slices.ContainsFunc(addresses, func(a string) bool { return !isLoopback(a) })
}

// virtual holds the prefixes of the names of interfaces that lead only to this computer's containers and VMs.
var virtual = []string{
	"docker", "br-", "veth", "podman", "cni", "virbr", "lxcbr", "lxdbr", "incusbr", "vmnet", "vboxnet", "bridge",
}

func privateAddresses() (found []string) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		const lan = net.FlagUp | net.FlagBroadcast // This leaves out VPNs, which cannot broadcast.
		isVirtual := slices.ContainsFunc(virtual, func(prefix string) bool { return strings.HasPrefix(i.Name, prefix) })
		if i.Flags&lan != lan || isVirtual {
			continue
		}
		assigned, _ := i.Addrs()
		for _, a := range assigned {
			if p, err := netip.ParsePrefix(a.String()); err == nil && p.Addr().Is4() && p.Addr().IsPrivate() {
				found = append(found, p.Addr().String())
			}
		}
	}
	return found[:min(len(found), maxFallbacks)]
}

func hostname() string {
	if runtime.GOOS == "darwin" { // On macOS the kernel's host name may come from DHCP.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if name, err := exec.CommandContext(ctx, "/usr/sbin/scutil", "--get", "LocalHostName").Output(); err == nil {
			return strings.TrimSpace(string(name))
		}
	}
	name, _ := os.Hostname()
	return name
}

// localName returns the name that Avahi and Bonjour announce for hostname, or "".
func localName(hostname string) string {
	label, _, _ := strings.Cut(strings.ToLower(hostname), ".")
	if label == "" || label == "localhost" {
		return ""
	}
	return label + ".local"
}
