// Package reach judges where a job may connect, in the same way on its machine and on the host.
// It uses the network only through an Outside.
package reach

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

const dialTimeout = 30 * time.Second

type resolver func(ctx context.Context, name string) ([]netip.Addr, error)

// Outside is the network of the computer that makes the connection.
type Outside struct {
	Resolve resolver
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// Own returns the addresses of the machine and of its host, which may be public ones.
	Own func(ctx context.Context) ([]netip.Addr, error)
}

// System returns the real Outside, given the HOST:PORT addresses of the Playpen host.
func System(hosts []string) Outside {
	resolve := func(ctx context.Context, name string) ([]netip.Addr, error) {
		return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	}
	ofHost := hostLookUp(hosts, resolve)
	return Outside{
		Resolve: resolve,
		Dial: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.String())
		},
		Own: func(ctx context.Context) (own []netip.Addr, _ error) {
			assigned, err := net.InterfaceAddrs()
			for _, a := range assigned {
				if prefix, err := netip.ParsePrefix(a.String()); err == nil {
					own = append(own, prefix.Addr())
				}
			}
			return append(own, ofHost(ctx)...), err
		},
	}
}

// A Target is a canonical host and a port.
type Target struct {
	Host string
	Port uint16
}

func (t Target) String() string { return job.Rule{Host: t.Host, Port: t.Port}.String() }

// Flag returns the flag that admits t.
func (t Target) Flag() string {
	if t.Port == 80 || t.Port == 443 {
		t.Port = 0
	}
	flag := "--allow " + text.Quote(t.String())
	if preset := job.PresetFor(t.Host); preset != "" && t.Port == 0 {
		flag += ", or --allow " + preset + " for all of that service's hosts"
	}
	return flag
}

// A Denial is the error for a connection that the policy does not allow.
type Denial job.Denial

func (d *Denial) Error() string { return d.Message }

// Deny returns a Denial whose message goes on as format says.
func Deny(t Target, format string, args ...any) *Denial {
	message := fmt.Sprintf("network access to %s was denied", t) + fmt.Sprintf(format, args...)
	return &Denial{Target: t.String(), Message: message}
}

// A Policy is a job.Network in force.
type Policy struct {
	Internet bool
	Rules    []job.Rule
	Outside  Outside
	// AtHost says that this is the user's own computer. No rule leads to its loopback, no name to any of its addresses,
	// and nothing to OwnPorts at those.
	AtHost   bool
	OwnPorts []uint16
}

// NewPolicy returns the Policy of a network.
func NewPolicy(n job.Network, outside Outside) (Policy, error) {
	rules, err := n.Rules()
	return Policy{Internet: n.Internet, Rules: rules, Outside: outside}, err
}

// ConnectToLoopback dials a host port. A server on "localhost" may listen at either of its addresses.
func (p Policy) ConnectToLoopback(ctx context.Context, t Target) (net.Conn, error) {
	if slices.Contains(p.OwnPorts, t.Port) {
		return nil, Deny(t, ownPort)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := p.Outside.Dial(ctx, netip.AddrPortFrom(netip.MustParseAddr(job.Loopback), t.Port))
	if err == nil {
		return conn, nil
	}
	if conn, otherErr := p.Outside.Dial(ctx, netip.AddrPortFrom(netip.IPv6Loopback(), t.Port)); otherErr == nil {
		return conn, nil
	}
	return nil, err
}

const ownPort = ", as that is one of Playpen's own ports"

// named reports whether a rule admits t by its very name or address.
func (p Policy) named(t Target) bool {
	return slices.ContainsFunc(p.Rules, func(r job.Rule) bool { return !r.Below && admits(r, t) })
}

func admits(r job.Rule, t Target) bool { return r.Covers(t.Host) && slices.Contains(r.Ports(), t.Port) }

// Screen denies what can be denied with no look-up. A look-up would carry the name,
// and whatever the job has written into it, off the machine.
func (p Policy) Screen(t Target) *Denial {
	addr, err := netip.ParseAddr(t.Host)
	switch {
	case p.named(t):
	case err == nil && p.Internet && !isPublic(addr):
		return Deny(t, ", as it is not on the internet; to allow it, add %s", t.Flag())
	case !p.Internet && (err == nil || !slices.ContainsFunc(p.Rules, func(r job.Rule) bool { return admits(r, t) })):
		return Deny(t, "; to allow it, add %s", t.Flag())
	}
	return nil
}

// Connect dials t if it is admitted, and only at an address that it has judged.
func (p Policy) Connect(ctx context.Context, t Target) (net.Conn, error) {
	if d := p.Screen(t); d != nil {
		return nil, d
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addrs, err := p.admitted(ctx, t)
	for i, addr := range addrs {
		// An address that does not answer must leave time for the next.
		attempt, cancel := context.WithTimeout(ctx, dialTimeout/time.Duration(min(len(addrs)-i, 6)))
		var conn net.Conn
		conn, err = p.Outside.Dial(attempt, netip.AddrPortFrom(addr, t.Port))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// admitted returns at least one address of t, or an error.
func (p Policy) admitted(ctx context.Context, t Target) (admitted []netip.Addr, err error) {
	addr, notAddress := netip.ParseAddr(t.Host)
	found := []netip.Addr{addr}
	if notAddress != nil {
		if found, err = p.Outside.Resolve(ctx, t.Host); err != nil {
			return nil, err
		}
	}
	named := p.named(t)
	var own []netip.Addr
	if !named || p.AtHost {
		if own, err = p.Outside.Own(ctx); err != nil {
			return nil, err
		}
	}
	err = errors.New("it has no address")
	for _, addr := range found {
		addr = addr.Unmap().WithZone("")
		direct := Target{addr.String(), t.Port}
		isOwn := slices.ContainsFunc(own, func(a netip.Addr) bool { return a.Unmap() == addr })
		switch {
		case p.AtHost && (addr.IsLoopback() || addr.IsUnspecified()):
			err = Deny(t, ", as it leads to the host's own loopback; use --host-port %d, and connect to localhost", t.Port)
		case p.AtHost && isOwn && slices.Contains(p.OwnPorts, t.Port):
			err = Deny(t, ownPort)
		case p.AtHost && isOwn && !p.named(direct):
			err = Deny(t, ", as it leads to the host itself; to allow it, add %s", direct.Flag())
		case p.named(direct), named && addr.IsGlobalUnicast(), isPublic(addr) && !isOwn:
			admitted = append(admitted, addr)
		case addr.IsGlobalUnicast():
			err = Deny(t, ", as %s is private or one of Playpen's own machines; to allow it, add %s", addr, t.Flag())
		default:
			err = Deny(t, ", as it leads to the local address %s; to allow it, add %s", addr, direct.Flag())
		}
	}
	if len(admitted) > 0 {
		return admitted, nil
	}
	return nil, err
}

// reserved is what IsGlobalUnicast and IsPrivate leave to be taken for the internet:
// carriers' and VPNs' ranges, and IPv6 ranges that wrap an IPv4 address.
var reserved = []string{
	"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/32", "2002::/16",
}

func isPublic(addr netip.Addr) bool {
	if netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // NAT64 leads to the last four bytes.
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	allocated := addr.Is4() || within("2000::/3")
	return allocated && addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.ContainsFunc(reserved, within)
}
