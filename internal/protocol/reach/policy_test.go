package reach

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
)

// fake is an Outside that makes no connection, and notes what it was asked.
type fake struct{ resolved, dialed []string }

func (f *fake) outside() Outside {
	zone := map[string]string{
		"public.test": "203.0.113.7", "a.public.test": "203.0.113.7", "lan.test": "192.168.1.5", "a.lan.test": "192.168.1.5",
		"loop.test": "127.0.0.1", "link.test": "169.254.1.1", "mapped.test": "::ffff:10.0.0.1", "own.test": "203.0.113.1",
		"mixed.test": "10.0.0.1 203.0.113.7",
	}
	return Outside{
		Resolve: func(_ context.Context, name string) (addrs []netip.Addr, _ error) {
			f.resolved = append(f.resolved, name)
			for _, addr := range strings.Fields(zone[name]) {
				addrs = append(addrs, netip.MustParseAddr(addr))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			f.dialed = append(f.dialed, to.String())
			return nil, errors.New("no answer")
		},
		Own: func(context.Context) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("::ffff:203.0.113.1")}, nil
		},
	}
}

func try(t *testing.T, network job.Network, to string) (*fake, error) {
	t.Helper()
	f := &fake{}
	p, err := NewPolicy(network, f.outside())
	rule, ruleErr := job.ParseRule(to)
	if err != nil || ruleErr != nil {
		t.Fatal(err, ruleErr)
	}
	_, err = p.Connect(t.Context(), Target{rule.Host, rule.Port})
	return f, err
}

func TestWhatIsDialed(t *testing.T) {
	for _, row := range []struct{ allow, to, dials, flag string }{
		{"", "public.test:443", "", "public.test"},
		{"", "203.0.113.7:22", "", "203.0.113.7:22"},
		{"public.test", "PUBLIC.test.:443", "203.0.113.7:443", ""},
		{"public.test", "public.test:8080", "", "public.test:8080"},
		{"public.test", "a.public.test:80", "", "a.public.test"},
		{"public.test", "203.0.113.7:80", "", "203.0.113.7"},
		{"*.public.test", "a.public.test:80", "203.0.113.7:80", ""},
		{"*.public.test", "public.test:80", "", "public.test"},
		{"*.lic.test", "public.test:80", "", "public.test"},
		{"*.lan.test", "a.lan.test:80", "", "a.lan.test"},
		{"lan.test:11434", "lan.test:11434", "192.168.1.5:11434", ""},
		{"192.168.1.5:11434", "192.168.1.5:11434", "192.168.1.5:11434", ""},
		{"192.168.1.5:11434", "192.168.1.5:22", "", "192.168.1.5:22"},
		{"loop.test", "loop.test:80", "", "127.0.0.1"},
		{"link.test", "link.test:80", "", "169.254.1.1"},
		{"internet", "public.test:5432", "203.0.113.7:5432", ""},
		{"internet", "[2001:db8::1]:1", "[2001:db8::1]:1", ""},
		{"internet", "mixed.test:80", "203.0.113.7:80", ""},
		{"internet", "lan.test:80", "", "lan.test"},
		{"internet", "loop.test:81", "", "127.0.0.1:81"},
		{"internet", "link.test:80", "", "169.254.1.1"},
		{"internet", "mapped.test:80", "", "mapped.test"},
		{"internet", "own.test:80", "", "own.test"},
		{"internet", "203.0.113.1:80", "", "203.0.113.1"},
		{"internet", "100.64.0.1:80", "", "100.64.0.1"},
		{"internet", "0.0.0.1:80", "", "0.0.0.1"},
		{"internet", "[::1]:81", "", "'[::1]:81'"},
		{"internet", "[fd00::1]:80", "", "fd00::1"},
		{"internet", "[64:ff9b::a00:1]:80", "", "64:ff9b::a00:1"},
		{"internet", "[2002:a00:1::]:80", "", "2002:a00:1::"},
	} {
		network := job.Network{Allow: strings.Fields(row.allow)}
		if row.allow == "internet" {
			network = job.Network{Internet: true}
		}
		f, err := try(t, network, row.to)
		if got := strings.Join(f.dialed, " "); got != row.dials {
			t.Errorf("%+v: dialed %q", row, got)
		}
		if row.flag == "" {
			continue
		}
		if !errors.As(err, new(*Denial)) || !strings.HasSuffix(err.Error(), "add --allow "+row.flag) {
			t.Errorf("%+v: %v", row, err)
		}
		if !network.Internet && !strings.Contains(err.Error(), ", as ") && len(f.resolved) > 0 {
			t.Errorf("%+v: the name left the machine", row)
		}
		network.Allow = append(network.Allow, strings.Trim(row.flag, "'"))
		if f, err := try(t, network, row.to); len(f.dialed) == 0 {
			t.Errorf("%+v: the flag does not allow it: %v", row, err)
		}
	}
}

func TestWhatTheHostDials(t *testing.T) {
	for _, row := range []struct{ allow, to, dials string }{
		{"public.test", "public.test:443", "203.0.113.7:443"},
		{"lan.test", "lan.test:443", "192.168.1.5:443"},
		{"203.0.113.1:8080", "203.0.113.1:8080", "203.0.113.1:8080"},
		{"public.test", "public.test:8080", ""},
		{"own.test", "own.test:443", ""},
		{"loop.test", "loop.test:443", ""},
		{"loop.test 127.0.0.1", "loop.test:443", ""},
		{"localhost:8080", "localhost:8080", ""},
		{"127.0.0.2:8080", "127.0.0.2:8080", ""},
		{"[::1]:8080", "[::1]:8080", ""},
		{"link.test", "link.test:80", ""},
		{"203.0.113.1:7022", "203.0.113.1:7022", ""},
		{"own.test:7022 203.0.113.1:7022", "own.test:7022", ""},
	} {
		f := &fake{}
		p, _ := NewPolicy(job.Network{Allow: strings.Fields(row.allow)}, f.outside())
		p.AtHost, p.OwnPorts = true, []uint16{7022}
		to, _ := job.ParseRule(row.to)
		_, err := p.Connect(t.Context(), Target{to.Host, to.Port})
		if got := strings.Join(f.dialed, " "); got != row.dials || errors.As(err, new(*Denial)) != (got == "") {
			t.Errorf("%+v: dialed %q: %v", row, got, err)
		}
	}
}

func TestAHostPortIsNeverPlaypensOwn(t *testing.T) {
	f := &fake{}
	p := Policy{Outside: f.outside(), OwnPorts: []uint16{7022}}
	for _, port := range []uint16{7022, 11434} {
		_, _ = p.ConnectToLoopback(t.Context(), Target{job.Loopback, port})
	}
	if got := strings.Join(f.dialed, " "); got != "127.0.0.1:11434 [::1]:11434" {
		t.Errorf("dialed %q", got)
	}
}

func TestADenialSuggestsAPreset(t *testing.T) {
	for to, suggests := range map[string]bool{"pypi.org:443": true, "cas.hf.co:443": true, "pypi.org:22": false} {
		if _, err := try(t, job.Network{}, to); strings.Contains(err.Error(), "--allow @") != suggests {
			t.Errorf("%s: %v", to, err)
		}
	}
}
