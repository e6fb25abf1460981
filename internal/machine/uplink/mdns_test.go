package uplink

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func TestOnlyLocalNamesAreAskedFor(t *testing.T) {
	for host, want := range map[string]bool{
		"desk.local": true, "Desk.LOCAL.": true, "local": false, ".local": false,
		"desk.corp.local": false, "desk.lan": false, "127.0.0.1": false,
	} {
		if isLocalName(host) != want {
			t.Errorf("%s: want %t", host, want)
		}
	}
}

func TestWhichAnswersCount(t *testing.T) {
	desk := dnsmessage.MustNewName("desk.local.")
	m := dnsmessage.Message{Header: dnsmessage.Header{Response: true}}
	add := func(name string, ips ...[4]byte) {
		for _, ip := range ips {
			// Responders set the top bit of the class, to flush caches.
			header := dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName(name), Class: dnsmessage.ClassINET | 1<<15}
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: ip}})
		}
	}
	add("other.local.", [4]byte{10, 0, 0, 9})
	add("desk.local.", [4]byte{127, 0, 0, 1}, [4]byte{}, [4]byte{224, 0, 0, 1},
		[4]byte{255, 255, 255, 255}, [4]byte{10, 0, 0, 1})
	add("DESK.local.", [4]byte{10, 0, 0, 1}, [4]byte{10, 0, 0, 2}, [4]byte{10, 0, 0, 3},
		[4]byte{10, 0, 0, 4}, [4]byte{10, 0, 0, 5})
	packet, err := m.Pack()
	if got := fmt.Sprint(addAnswers(nil, packet, desk)); err != nil || got != "[10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4]" {
		t.Errorf("got %s and %v", got, err)
	}
	for i := range packet {
		spoilt := slices.Clone(packet)
		spoilt[i] ^= 0xc0
		if len(addAnswers(nil, spoilt, desk)) > maxAnswers || len(addAnswers(nil, packet[:i], desk)) > maxAnswers {
			t.Errorf("too many answers in a packet that is spoilt at %d", i)
		}
	}
}
