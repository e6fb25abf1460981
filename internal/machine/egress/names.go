package egress

import (
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
)

// maxNames is how many different names one job may look up.
const maxNames = 65_000

// names gives each name a stand-in address from 198.18.0.0/15, which no network uses.
// A connection to a stand-in tells the Proxy which name is meant, and so no look-up of
// the job's ever leaves the machine.
type names struct {
	// taken reports whether an address means itself.
	taken func(netip.Addr) bool

	mu     sync.Mutex
	last   netip.Addr
	byName map[string]netip.Addr
	byAddr map[netip.Addr]string
}

// standIn returns the zero Addr once there are too many.
func (n *names) standIn(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byName == nil {
		n.last, n.byName, n.byAddr = netip.AddrFrom4([4]byte{198, 18, 0, 0}), map[string]netip.Addr{}, map[netip.Addr]string{}
	}
	if addr, ok := n.byName[name]; ok || len(n.byName) >= maxNames {
		return addr
	}
	for n.last = n.last.Next(); n.taken(n.last); {
		n.last = n.last.Next()
	}
	n.byName[name], n.byAddr[n.last] = n.last, name
	return n.last
}

// target returns what the job means by that address.
func (n *names) target(to netip.AddrPort) reach.Target {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name, ok := n.byAddr[to.Addr().Unmap()]; ok {
		return reach.Target{Host: name, Port: to.Port()}
	}
	return reach.Target{Host: to.Addr().Unmap().String(), Port: to.Port()}
}

// answer returns the reply to a DNS query, or nil.
func (p *Proxy) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	q, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionAvailable: true},
		Questions: []dnsmessage.Question{q},
	}
	reply.RecursionDesired = header.RecursionDesired
	name, ok := job.CanonicalHost(q.Name.String())
	switch {
	case !ok || q.Type != dnsmessage.TypeA && q.Type != dnsmessage.TypeAAAA:
	case !p.policy.Internet && !slices.ContainsFunc(p.policy.Rules, func(r job.Rule) bool { return r.Covers(name) }):
		reply.RCode = dnsmessage.RCodeNameError
		t := reach.Target{Host: name}
		p.report(reach.Deny(t, "; to allow it, add %s, or --allow %s:PORT for other ports than 80 and 443", t.Flag(), name))
	case q.Type == dnsmessage.TypeA:
		if addr := p.names.standIn(name); addr.IsValid() {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET, TTL: 3600},
				Body:   &dnsmessage.AResource{A: addr.As4()},
			}}
		}
	}
	packed, _ := reply.Pack()
	return packed
}
