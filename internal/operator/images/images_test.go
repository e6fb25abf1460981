package images

import (
	"crypto/ed25519"
	"io"
	"strings"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/wire"
)

func newClient(t *testing.T) *client.Client {
	c := client.New(home.Host(t.TempDir() + "/home"))
	t.Cleanup(c.Close)
	return c
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want %q", err, part)
	}
}

func TestADiskGetsAnIdentityOnlyFromAHostThatItCanReach(t *testing.T) {
	for address, reachable := range map[string]bool{"127.0.0.1": false, "192.0.2.1": true} {
		c := newClient(t)
		if _, err := c.Home.Init(home.Network{Addresses: []string{address}}); err != nil {
			t.Fatal(err)
		}
		s := System{For: new("laptop"), NewIdentity: func(name string, host wire.Card) (any, ed25519.PublicKey, error) {
			return name + " " + host.Endpoints[0], []byte("key"), nil
		}}
		key, err := s.addIdentity(c)
		if !reachable {
			wantError(t, err, "no address that another machine can reach")
			continue
		}
		if err != nil || key.machine != "laptop" || string(key.public) != "key" || s.Hostname != "laptop" {
			t.Fatal(key, s.Hostname, err)
		}
		if f := s.Files[0]; f.Mode != 0o600 || !strings.HasPrefix(string(f.Data), `"laptop `+address) {
			t.Errorf("%s has mode %o and holds %s", f.Path, f.Mode, f.Data)
		}
	}
}

func TestAWiFiPasswordFromAPipe(t *testing.T) {
	for input, want := range map[string]string{"\ufeffsecret \r\n": "secret ", "\n": ""} {
		if got, err := wifiPassword(t.Context(), strings.NewReader(input), io.Discard, "Home"); err != nil || got != want {
			t.Errorf("%q gives %q (%v)", input, got, err)
		}
	}
	_, err := wifiPassword(t.Context(), strings.NewReader(""), io.Discard, "Home")
	wantError(t, err, "holds no Wi-Fi password")
}
