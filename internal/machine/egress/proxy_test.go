package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
)

// untouchable returns an Outside that fails the test if it is used.
func untouchable(t *testing.T) reach.Outside {
	used := func(what any) error {
		t.Errorf("%v has left the machine", what)
		return errors.ErrUnsupported
	}
	return reach.Outside{
		Resolve: func(_ context.Context, name string) ([]netip.Addr, error) { return nil, used(name) },
		Dial:    func(_ context.Context, to netip.AddrPort) (net.Conn, error) { return nil, used(to) },
	}
}

func TestDenialsAreToldOnceAndAreBounded(t *testing.T) {
	p, _ := New(job.Network{}, untouchable(t))
	var notices strings.Builder
	stop := p.Watch(&notices)
	for i := range uint16(4 * job.MaxDenials) {
		_, _ = p.open(reach.Target{Host: "public.test", Port: 1 + i/2})
	}
	denied, lines := stop().Denied, strings.Count(notices.String(), "\n")
	if len(denied) != job.MaxDenials || denied[1].Target != "public.test:2" || lines != job.MaxDenials {
		t.Errorf("%d denials, told as %.200q", len(denied), &notices)
	}
}

// Any program on the machine can connect to an unconfined job's proxy while the job is being prepared.
func TestAnUnconfinedProxyPassesNothingOnBeforeItsJobBegins(t *testing.T) {
	p, _ := New(job.Network{Internet: true}, untouchable(t))
	p.unconfined = true
	if _, err := p.open(reach.Target{Host: "a.test", Port: 80}); err == nil {
		t.Error("it connected")
	}
}

func FuzzPackets(f *testing.F) {
	f.Add([]byte("\x00\x01\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03a\x1bb\x04test\x00\x00\x01\x00\x01"))
	f.Add([]byte("\x4f" + strings.Repeat("\x00", 30)))
	f.Fuzz(func(t *testing.T, packet []byte) {
		p, _ := New(job.Network{Allow: []string{"*.test"}}, untouchable(t))
		var notices strings.Builder
		p.Watch(&notices)
		p.answer(packet)
		p.attempted(packet)
		if strings.Contains(notices.String(), "\x1b") {
			t.Errorf("%q", &notices)
		}
	})
}
