package home

import (
	"slices"
	"testing"
)

// Every other test's host listens on loopback, so none has a machine ask the network for this computer.
func TestAHostOnOneAddressHasNoSpares(t *testing.T) {
	for _, listen := range []string{"127.0.0.1", "192.0.2.1", "::1"} {
		if got := (HostConfig{Addresses: []string{"a"}, Listen: listen}).WithSpares().Addresses; !slices.Equal(got, []string{"a"}) {
			t.Errorf("on %s: %q", listen, got)
		}
	}
}

func TestLocalName(t *testing.T) {
	for hostname, want := range map[string]string{"Desk": "desk.local", "desk.fritz.box": "desk.local", "localhost.localdomain": "", "": ""} {
		if got := localName(hostname); got != want {
			t.Errorf("%q: got %q, want %q", hostname, got, want)
		}
	}
}
