// Package egress is a job's only way to the network. The job has no interface but
// loopback; the runner serves sockets in there, and connects on its behalf.
package egress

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

// Outside is the machine's own network.
type Outside struct {
	Resolve resolver
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// Own returns the addresses of the machine and of its host, which may be public ones.
	Own func(ctx context.Context) ([]netip.Addr, error)
}

// Machine returns the real Outside, given the HOST:PORT addresses of the Playpen host.
func Machine(hosts []string) Outside {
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

// A target is a canonical host and a port.
type target struct {
	host string
	port uint16
}

func (t target) String() string { return job.Rule{Host: t.host, Port: t.port}.String() }

// flag returns the flag that admits t.
func (t target) flag() string {
	if t.port == 80 || t.port == 443 {
		t.port = 0
	}
	return "--allow " + text.Quote(t.String())
}

type denial job.Denial

func (d *denial) Error() string { return d.Message }

func deny(t target, format string, args ...any) *denial {
	message := fmt.Sprintf("network access to %s was denied", t) + fmt.Sprintf(format, args...)
	return &denial{Target: t.String(), Message: message}
}

type policy struct {
	internet bool
	rules    []job.Rule
	outside  Outside
}

// named reports whether a rule admits t by its very name or address.
func (p policy) named(t target) bool {
	return slices.ContainsFunc(p.rules, func(r job.Rule) bool { return !r.Below && admits(r, t) })
}

func admits(r job.Rule, t target) bool { return r.Covers(t.host) && slices.Contains(r.Ports(), t.port) }

// screen denies what can be denied with no look-up. A look-up would carry the name,
// and whatever the job has written into it, off the machine.
func (p policy) screen(t target) *denial {
	addr, err := netip.ParseAddr(t.host)
	switch {
	case p.named(t):
	case err == nil && p.internet && !isPublic(addr):
		return deny(t, ", as it is not on the internet; to allow it, add %s", t.flag())
	case !p.internet && (err == nil || !slices.ContainsFunc(p.rules, func(r job.Rule) bool { return admits(r, t) })):
		return deny(t, "; to allow it, add %s", t.flag())
	}
	return nil
}

// connect dials t if it is admitted, and only at an address that it has judged.
func (p policy) connect(ctx context.Context, t target) (net.Conn, error) {
	if d := p.screen(t); d != nil {
		return nil, d
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	addrs, err := p.admitted(ctx, t)
	for i, addr := range addrs {
		// An address that does not answer must leave time for the next.
		attempt, cancel := context.WithTimeout(ctx, dialTimeout/time.Duration(min(len(addrs)-i, 6)))
		var conn net.Conn
		conn, err = p.outside.Dial(attempt, netip.AddrPortFrom(addr, t.port))
		cancel()
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// admitted returns at least one address of t, or an error.
func (p policy) admitted(ctx context.Context, t target) (admitted []netip.Addr, err error) {
	addr, notAddress := netip.ParseAddr(t.host)
	found := []netip.Addr{addr}
	if notAddress != nil {
		if found, err = p.outside.Resolve(ctx, t.host); err != nil {
			return nil, err
		}
	}
	named := p.named(t)
	var own []netip.Addr
	if !named {
		if own, err = p.outside.Own(ctx); err != nil {
			return nil, err
		}
	}
	err = errors.New("it has no address")
	for _, addr := range found {
		addr = addr.Unmap().WithZone("")
		direct := target{addr.String(), t.port}
		isOwn := slices.ContainsFunc(own, func(a netip.Addr) bool { return a.Unmap() == addr })
		switch {
		case p.named(direct), named && addr.IsGlobalUnicast(), isPublic(addr) && !isOwn:
			admitted = append(admitted, addr)
		case addr.IsGlobalUnicast():
			err = deny(t, ", as %s is private or one of Playpen's own machines; to allow it, add %s", addr, t.flag())
		default:
			err = deny(t, ", as it leads to the local address %s; to allow it, add %s", addr, direct.flag())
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
