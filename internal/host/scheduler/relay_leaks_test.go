package scheduler_test

import (
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"playpen/internal/host/relay"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/wire"
	"playpen/test/hostrig"
)

// holdings are what this process has. A test that counts them must not run beside another.
type holdings struct{ goroutines, descriptors int }

func nowHeld(t *testing.T) holdings {
	descriptors, err := os.ReadDir("/dev/fd")
	check(t, err)
	return holdings{runtime.NumGoroutine(), len(descriptors)}
}

// deafPort listens, and never takes up a connection. The kernel completes a number of them all the same.
func deafPort(t *testing.T) uint16 {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return uint16(l.Addr().(*net.TCPAddr).Port)
}

func TestRelayedConnectionsLeaveNothingBehind(t *testing.T) {
	const each = 20
	h := hostrig.New(t, func(o *scheduler.Options) {
		o.Relay = &relay.Relay{Outside: reach.System(nil), Roots: x509.NewCertPool}
	})
	runner := h.ConnectWith(t, "one", wire.Hello{Slots: 1, Live: 1})
	for _, ending := range []struct {
		name string
		end  func(run string, session *hostrig.Machine, streams []string)
	}{
		{"the machine closes them", func(_ string, session *hostrig.Machine, streams []string) {
			for _, id := range streams {
				check(t, session.Send(wire.New(wire.OpRelay, id, wire.StreamSignal{End: true})))
			}
		}},
		{"the link is cut", func(_ string, session *hostrig.Machine, _ []string) { session.Close() }},
		{"the run is cancelled", func(run string, _ *hostrig.Machine, _ []string) { check(t, h.Cancel(run)) }},
	} {
		plain, secret := deafPort(t), deafPort(t)
		j := hostrig.NewJob(job.Place{Machine: "one"})
		j.Network = job.Network{HostPorts: []uint16{plain, secret}, Secrets: []string{fmt.Sprint("KEY@localhost:", secret)}}
		bundle, _, err := h.Jobs.Sign(j)
		check(t, err)
		check(t, h.Submit(bundle, job.Submission{Wait: job.NoWait, Secrets: secretValues}))
		runner.Start(t)
		session := h.ConnectWith(t, "one", wire.Hello{})
		// The welcome comes before the session has all its goroutines, and the answer to a ping after.
		check(t, session.Call(wire.New(wire.OpPing, "", nil)))
		before := nowHeld(t)
		var streams []string
		for i := range 2 * each {
			asked := wire.Connect{Stream: job.NewID(), Host: "localhost", Port: j.Network.HostPorts[i%2]}
			check(t, session.Call(wire.New(wire.OpConnect, j.ID, asked)))
			streams = append(streams, asked.Stream)
		}
		if open := nowHeld(t); open.goroutines < before.goroutines+2*each {
			t.Fatalf("the host had %+v, and has only %+v with the connections", before, open)
		}
		ending.end(j.ID, session, streams)
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			after := nowHeld(t)
			if after.goroutines <= before.goroutines && after.descriptors <= before.descriptors {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("the host had %+v, and once %s it has %+v", before, ending.name, after)
			}
		}
		runner.Deliver(t, j.ID)
	}
}
