//go:build linux && integration

package e2e

import (
	"fmt"
	"net"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// A place is a thread with a network and a host name of its own, in which all that it starts stays.
type place struct {
	tid  int
	work chan func()
}

func newPlace(t *testing.T, hostname string) *place {
	p, ready := &place{work: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWUTS)
		if p.tid = unix.Gettid(); err == nil {
			err = unix.Sethostname([]byte(hostname))
		}
		if ready <- err; err == nil {
			for work := range p.work {
				work()
			}
		}
	}()
	check(t, <-ready)
	t.Cleanup(func() { close(p.work) })
	return p
}

func at[T any](p *place, work func() T) T {
	result := make(chan T, 1)
	p.work <- func() {
		defer close(result)
		result <- work()
	}
	return <-result
}

// announce answers one-shot queries for name, as Avahi does, with the addresses that ips holds.
func announce(conn *net.UDPConn, name string, ips *atomic.Pointer[[][4]byte], asked *atomic.Int32) {
	for packet := make([]byte, 1500); ; {
		n, from, err := conn.ReadFromUDP(packet)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if asked.Add(1); m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 || m.Questions[0].Name.String() != name {
			continue
		}
		m.Response, m.Authoritative = true, true
		for _, ip := range *ips.Load() {
			m.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET, TTL: 10},
				Body:   &dnsmessage.AResource{A: ip},
			}}
			reply, _ := m.Pack()
			_, _ = conn.WriteToUDP(reply, from)
		}
	}
}

func TestAHostThatMovesIsFoundAgain(t *testing.T) {
	t.Parallel()
	desk, laptop := newPlace(t, "Desk.example"), newPlace(t, "laptop")
	ip := func(p *place, script string) {
		t.Helper()
		check(t, at(p, func() error { return shell(script) }))
	}
	ip(desk, fmt.Sprintf(`ip link add lan type veth peer name lan netns %d; ip link set lo up; ip link set lan up
		ip addr add 192.168.77.10/32 dev lan; ip addr add 192.168.77.11/32 dev lan
		ip addr add 203.0.113.1/32 dev lan; ip route add 192.168.77.0/24 dev lan`, laptop.tid))
	ip(laptop, "ip link set lo up; ip link set lan up; ip addr add 192.168.77.2/24 dev lan")
	var announced atomic.Pointer[[][4]byte]
	var asked atomic.Int32
	announced.Store(new([][4]byte))
	check(t, at(desk, func() error {
		lan, _ := net.InterfaceByName("lan")
		conn, err := net.ListenMulticastUDP("udp4", lan, &net.UDPAddr{IP: net.IPv4(224, 0, 0, 251), Port: 5353})
		if err == nil {
			t.Cleanup(func() { conn.Close() })
			go announce(conn, "desk.local.", &announced, &asked)
		}
		return err
	}))

	r := newRig(t)
	r.playpen("init", "--address", "192.168.77.10", "--port", strconv.Itoa(r.port)).exits(0)
	serve := func() *process {
		return at(desk, func() *process { return r.start("playpen-serve") }).says("serving the share")
	}
	server := serve()
	token := at(desk, func() *process { return r.playpen("invite", "--token", "laptop") }).line()
	m := r.machine("laptop")
	joined := decode[struct{ Addresses []string }](at(laptop, func() *process {
		return m.do("join", "--json", token)
	}).exits(0))
	want := fmt.Sprintf("[192.168.77.10:%d 192.168.77.11:%[1]d desk.local:%[1]d]", r.port)
	if fmt.Sprint(joined.Addresses) != want {
		t.Fatalf("the addresses are %s, want %s", joined.Addresses, want)
	}
	runner := at(laptop, func() *process { return m.do() }).says("connected to the host")
	identity := r.read(m.home.Identity())
	runsAJob := func(where string) {
		t.Helper()
		if r.sh("echo "+where+" > result", "--wait", "3m").exits(0); r.read("playpen-out/last/result") != where+"\n" {
			t.Fatalf("no output came by %s", where)
		}
	}
	if asked.Load() != 0 {
		t.Error("the network was asked while the first address worked")
	}

	server.stop()
	ip(desk, "ip addr del 192.168.77.10/32 dev lan")
	server = serve()
	runsAJob("its other address")

	// Now another Playpen host has the old address, and is the first to claim the name.
	server.stop()
	ip(desk, "ip addr del 192.168.77.11/32 dev lan; ip addr add 192.168.77.30/32 dev lan")
	ip(laptop, "for n in 10 11 66; do ip addr add 192.168.77.$n/32 dev lan; done")
	stranger := newRig(t)
	stranger.playpen("init", "--address", "192.168.77.66", "--port", strconv.Itoa(r.port)).exits(0)
	at(laptop, func() *process { return stranger.start("playpen-serve") }).says("serving the share")
	announced.Store(&[][4]byte{{192, 168, 77, 66}})
	runner.says(fmt.Sprintf("192.168.77.66:%d (its key is not the pinned one", r.port))
	announced.Store(&[][4]byte{{192, 168, 77, 66}, {192, 168, 77, 30}})
	serve()
	if runsAJob("its name"); r.read(m.home.Identity()) != identity {
		t.Error("the identity has changed")
	}
}
