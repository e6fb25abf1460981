package home

import (
	"slices"
	"testing"
)

// This also keeps the machines of other tests from asking the network for this computer.
func TestAHostOnOneAddressHasNoFallbacks(t *testing.T) {
	for listen, address := range map[string]string{"127.0.0.1": "desk", "192.0.2.1": "desk", "0.0.0.0": "localhost"} {
		if got := (HostConfig{Addresses: []string{address}, Listen: listen}).WithFallbacks().
			Addresses; !slices.Equal(got, []string{address}) {
			t.Errorf("on %s: %q", listen, got)
		}
	}
}

func TestLocalName(t *testing.T) {
	for hostname, want := range map[string]string{
		"Desk": "desk.local", "desk.fritz.box": "desk.local", "localhost.localdomain": "", "": "",
	} {
		if got := localName(hostname); got != want {
			t.Errorf("%q: got %q, want %q", hostname, got, want)
		}
	}
}
