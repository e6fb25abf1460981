package uplink

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/net/ipv4"
)

const (
	// Wi-Fi drops multicast readily, so a question is repeated.
	mdnsTries = 3
	mdnsWait  = 700 * time.Millisecond
	// maxAnswers bounds what a neighbour can have us try.
	maxAnswers = 4
)

// isLocalName reports whether host is one that multicast DNS answers for, such as desk.local.
func isLocalName(host string) bool {
	label, rest, _ := strings.Cut(strings.TrimSuffix(host, "."), ".")
	return label != "" && strings.EqualFold(rest, "local")
}

// askNeighbours returns the IPv4 addresses that are claimed for a .local name, by a one-shot
// query (RFC 6762, section 5.1), since a static program cannot use the system's nss-mdns.
// Anyone may answer: only the pin says which is the host.
func askNeighbours(ctx context.Context, host string) (found []netip.Addr) {
	name, err := dnsmessage.NewName(strings.TrimSuffix(host, ".") + ".")
	if err != nil {
		return nil
	}
	query, err := (&dnsmessage.Message{
		Header:    dnsmessage.Header{ID: uint16(rand.Uint32())},
		Questions: []dnsmessage.Question{{Name: name, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}).Pack()
	if err != nil {
		return nil
	}
	conn, err := net.ListenPacket("udp4", ":0")
	if err != nil {
		return nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	packet := make([]byte, 9000)
	for try := 0; try < mdnsTries && len(found) == 0 && multicast(ipv4.NewPacketConn(conn), query); try++ {
		// The whole wait, so that the quickest to answer cannot hide the host.
		for err = conn.SetReadDeadline(time.Now().Add(mdnsWait)); err == nil; {
			var n int
			n, _, err = conn.ReadFrom(packet)
			found = addAnswers(found, packet[:n], name)
		}
	}
	return found
}

// multicast sends the query on every network, and reports whether there was one.
func multicast(conn *ipv4.PacketConn, query []byte) (sent bool) {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		const usable = net.FlagUp | net.FlagMulticast
		if i.Flags&usable == usable && errors.Join(conn.SetMulticastInterface(&i), conn.SetMulticastTTL(255)) == nil {
			_, err := conn.WriteTo(query, nil, &net.UDPAddr{IP: net.IPv4(224, 0, 0, 251), Port: 5353})
			sent = sent || err == nil
		}
	}
	return sent
}

// addAnswers adds the addresses that packet gives for name, if another computer can have them.
func addAnswers(found []netip.Addr, packet []byte, name dnsmessage.Name) []netip.Addr {
	var parser dnsmessage.Parser
	if header, err := parser.Start(packet); err != nil || !header.Response || parser.SkipAllQuestions() != nil {
		return found
	}
	for len(found) < maxAnswers {
		answer, err := parser.Answer()
		if err != nil {
			break
		}
		if a, ok := answer.Body.(*dnsmessage.AResource); ok && strings.EqualFold(answer.Header.Name.String(), name.String()) {
			if ip := netip.AddrFrom4(a.A); (ip.IsGlobalUnicast() || ip.IsLinkLocalUnicast()) && !slices.Contains(found, ip) {
				found = append(found, ip)
			}
		}
	}
	return found
}
