package job

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"playpen/internal/protocol/text"
)

const (
	// MaxRules is how many hosts one job may be allowed.
	MaxRules = 256
	// MaxDenials is how many different denials of one run are told of.
	MaxDenials = 100
)

// Network says what a job may reach. The zero value is nothing.
type Network struct {
	// Internet admits every public address.
	Internet bool `json:"internet,omitempty"`
	// Allow holds what ParseRule reads.
	Allow []string `json:"allow,omitempty"`
	// HostPorts lead from the job's loopback to the host's. Secrets holds what ParseSecret reads.
	HostPorts []uint16 `json:"host_ports,omitempty"`
	Secrets   []string `json:"secrets,omitempty"`
}

// IsZero reports whether the job may reach nothing.
func (n Network) IsZero() bool { return !n.Internet && len(n.Allow) == 0 && !n.UsesHost() }

// Add allows one more host, unless that is allowed already.
func (n *Network) Add(r Rule) {
	if !slices.Contains(n.Allow, r.String()) {
		n.Allow = append(n.Allow, r.String())
	}
}

// Rules returns Allow, parsed.
func (n Network) Rules() (rules []Rule, _ error) {
	if len(n.Allow) > MaxRules {
		return nil, fmt.Errorf("more than the limit of %d hosts are allowed; use a wildcard, or --net internet", MaxRules)
	}
	for _, s := range n.Allow {
		rule, err := ParseRule(s)
		if err != nil {
			return nil, err
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// A Rule admits TCP connections to one name, all names below one, or one address.
type Rule struct {
	// Host is as CanonicalHost returns it.
	Host string
	// Below admits the names that end in a dot and Host, and not Host itself.
	Below bool
	// Port is zero for 80 and 443.
	Port uint16
}

// ParseRule reads HOST[:PORT], where HOST is a name, *.NAME or an address.
func ParseRule(s string) (r Rule, _ error) {
	host := strings.TrimSpace(s)
	if h, port, err := net.SplitHostPort(host); err == nil && !strings.Contains(host, "/") {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return r, fmt.Errorf("cannot allow %.80q, as a port is a number from 1 to 65535; write it like example.com:8080", s)
		}
		host, r.Port = h, uint16(n)
	}
	host, r.Below = strings.CutPrefix(host, "*.")
	var ok bool
	r.Host, ok = CanonicalHost(host)
	if addr, err := netip.ParseAddr(r.Host); err == nil {
		ok = ok && !r.Below && !addr.IsUnspecified() && !addr.IsMulticast()
	}
	if !ok {
		return r, fmt.Errorf("cannot allow %.80q, which is not HOST[:PORT]; "+
			"write it like example.com, '*.example.com' or 192.168.1.5:8080", s)
	}
	return r, nil
}

// CanonicalHost returns the one spelling of a name or address, if host is one.
func CanonicalHost(host string) (string, bool) {
	if addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")); err == nil {
		return addr.Unmap().String(), addr.Zone() == ""
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if host == "localhost" {
		return Loopback, true
	}
	labels := strings.Split(host, ".")
	ok := len(host) <= 253 && !slices.ContainsFunc(labels, func(label string) bool {
		return label == "" || len(label) > 63 || label[0] == '-' ||
			strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != ""
	})
	// Some resolvers read a name such as 127.1 or 0x7f000001 as an address.
	_, err := strconv.ParseUint(labels[len(labels)-1], 0, 64)
	return host, ok && err != nil
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// Ports returns the ports that r admits.
func (r Rule) Ports() []uint16 {
	if r.Port == 0 {
		return []uint16{80, 443}
	}
	return []uint16{r.Port}
}

// Covers reports whether r is about that canonical host.
func (r Rule) Covers(host string) bool {
	if r.Below {
		return strings.HasSuffix(host, "."+r.Host)
	}
	return host == r.Host
}

func (r Rule) String() string {
	host := r.Host
	if r.Below {
		host = "*." + host
	}
	if r.Port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(r.Port)))
}

// A Denial tells of something that a job was not let reach.
type Denial struct {
	// Target is HOST:PORT, or only the name if it was the look-up that was denied.
	Target string `json:"target"`
	// Message names the flag that would allow it.
	Message string `json:"message"`
}

// CheckedDenials returns denials from a machine as the host keeps them.
func CheckedDenials(denials []Denial) (checked []Denial) {
	for _, d := range denials[:min(len(denials), MaxDenials)] {
		checked = append(checked, Denial{Target: text.Clip(d.Target, 300), Message: text.Clip(d.Message, 1000)})
	}
	return checked
}
