package scheduler_test

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/relay"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/wire"
	"playpen/test/hostrig"
)

const ownAddress, ownPort = "203.0.113.1", 7022

var (
	secretServer = reach.Target{Host: "api.test", Port: 443}
	secretValues = map[string]string{"KEY": "the-value"}
)

func withSecret(j *job.Job) {
	j.Network = job.Network{Allow: []string{"api.test"}, Secrets: []string{"KEY@api.test"}}
}

// A fakeNetwork is all that the relay can reach. Only the secret's server answers, and that says nothing.
type fakeNetwork struct {
	mu     sync.Mutex
	dialed []string
	open   int
}

func (n *fakeNetwork) install(o *scheduler.Options) {
	zone := map[string]string{
		"api.test": "203.0.113.7", "web.test": "203.0.113.8", "lan.test": "192.168.1.5",
		"own.test": ownAddress, "loop.test": "127.0.0.1",
	}
	o.Relay = &relay.Relay{OwnPorts: []uint16{ownPort}, Roots: x509.NewCertPool, Outside: reach.Outside{
		Resolve: func(_ context.Context, name string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(zone[name])}, nil
		},
		Own: func(context.Context) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr(ownAddress)}, nil
		},
		Dial: n.dial,
	}}
}

func (n *fakeNetwork) dial(_ context.Context, to netip.AddrPort) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialed = append(n.dialed, to.String())
	if to.String() != "203.0.113.7:443" {
		return nil, errors.New("nobody is there")
	}
	near, far := net.Pipe()
	n.open++
	go func() {
		_, _ = io.Copy(io.Discard, far)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.open--
	}()
	return near, nil
}

// state returns what has been dialed since the last call, and how many connections are open.
func (n *fakeNetwork) state() (dialed []string, open int) {
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	dialed, n.dialed = n.dialed, nil
	return dialed, n.open
}

// A holder is how a machine names a run or a workspace when it asks for a connection.
type holder struct{ run, workspace string }

func (h holder) connect(c *hostrig.Machine, to reach.Target) error {
	var answer wire.Connected
	asked := wire.Connect{Stream: job.NewID(), Workspace: h.workspace, Host: to.Host, Port: to.Port}
	if err := c.Ask(wire.New(wire.OpConnect, h.run, asked), &answer); err != nil || answer.Denied == "" {
		return err
	}
	return &reach.Denial{Message: answer.Denied}
}

type relayRig struct {
	*liveRig
	network *fakeNetwork
}

func withRelayRig(t *testing.T, test func(*testing.T, relayRig)) {
	network := new(fakeNetwork)
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) { test(t, relayRig{r, network}) }, network.install)
}

func (r relayRig) queueRun(change func(*job.Job)) holder {
	j := hostrig.NewJob(job.Place{Machine: r.machine})
	change(&j)
	check(r.t, r.submit(j))
	r.Supply(j.ID, secretValues)
	return holder{run: j.ID}
}

func (r relayRig) startRun(change func(*job.Job)) holder {
	return holder{run: r.take(r.queueRun(change).run)}
}

func (r relayRig) queueStart() (_ holder, start string) {
	start = r.queue("w", job.ActionStart, withSecret)
	r.Supply(start, secretValues)
	return holder{workspace: r.workspace("w").ID}, start
}

func (r relayRig) startWorkspace() holder {
	h, start := r.queueStart()
	r.c.Deliver(r.t, r.take(start))
	return h
}

// wantNoWay checks that a machine gets no connection to the secret's server, and that the host does not even dial.
func (r relayRig) wantNoWay(c *hostrig.Machine, h holder, what string) {
	r.t.Helper()
	r.network.state()
	err := h.connect(c, secretServer)
	if dialed, _ := r.network.state(); err == nil || len(dialed) > 0 {
		r.t.Errorf("for %s the host dialed %v: %v", what, dialed, err)
	}
}

func TestOnlyItsOwnMachineConnectsForARunThatHasStarted(t *testing.T) {
	withRelayRig(t, func(t *testing.T, r relayRig) {
		other := r.ConnectWith(t, "two", wire.Hello{Slots: 1, Live: 2})
		earlier := r.startRun(withInternet)
		h := r.queueRun(withSecret)
		r.wantNoWay(r.c, h, "a queued run")
		r.wantNoWay(r.c, earlier, "another run's secret")
		r.c.Deliver(t, earlier.run)
		r.wantNoWay(r.c, h, "a run that is on offer")
		r.take(h.run)
		r.wantNoWay(other, h, "another machine's run")
		r.wantNoWay(r.c, holder{}, "no run")
		r.wantNoWay(r.c, holder{run: job.NewID()}, "a run that never was")
		check(t, h.connect(r.c, secretServer))
	})
}

func TestOnlyItsOwnMachineConnectsForAWorkspaceThatHasStarted(t *testing.T) {
	withRelayRig(t, func(t *testing.T, r relayRig) {
		other := r.ConnectWith(t, "two", wire.Hello{Slots: 1, Live: 2})
		h, start := r.queueStart()
		r.wantNoWay(r.c, h, "a workspace whose start is queued")
		r.c.Deliver(t, r.take(start))
		r.wantNoWay(other, h, "another machine's workspace")
		r.wantNoWay(r.c, holder{run: r.begin("w", job.ActionExec)}, "a command, in place of its workspace")
		check(t, h.connect(r.c, secretServer))
	})
}

func TestTheEndOfARunOrAWorkspaceCutsItsConnections(t *testing.T) {
	run := func(r relayRig) holder { return r.startRun(withSecret) }
	workspace := relayRig.startWorkspace
	cancel := func(r relayRig, h holder) { check(r.t, r.Cancel(h.run)) }
	revoke := func(r relayRig, _ holder) {
		check(r.t, r.Ledger.Apply(ledger.Change{Retire: []string{r.machine}}))
		check(r.t, r.Prune())
	}
	reset := func(r relayRig, _ holder) {
		r.resetWhen(job.WhenAsked)
		quietly := func(job.ResetProgress) error { return nil }
		go func() { _ = r.Reset(r.t.Context(), r.machine, job.ResetOrder{Force: true}, quietly) }()
	}
	for name, row := range map[string]struct {
		begin func(relayRig) holder
		end   func(relayRig, holder)
	}{
		"a run ends":         {run, func(r relayRig, h holder) { r.c.Deliver(r.t, h.run) }},
		"a run is cancelled": {run, cancel},
		"a run is cancelled on a full disk": {run, func(r relayRig, h holder) {
			r.AlterLedger(r.t, "CREATE TRIGGER no_room BEFORE UPDATE ON runs BEGIN SELECT raise(FAIL, 'full'); END")
			cancel(r, h)
		}},
		"a run is lost":                    {run, func(r relayRig, _ holder) { r.connect() }},
		"a run's machine is revoked":       {run, revoke},
		"a run's machine is reset":         {run, reset},
		"a workspace is stopped":           {workspace, func(r relayRig, _ holder) { r.stop("w") }},
		"a workspace is removed":           {workspace, func(r relayRig, _ holder) { check(r.t, r.RemoveWorkspace("w")) }},
		"a workspace's machine is revoked": {workspace, revoke},
		"a workspace's machine is reset":   {workspace, reset},
	} {
		t.Run(name, func(t *testing.T) {
			withRelayRig(t, func(t *testing.T, r relayRig) {
				h := row.begin(r)
				// Nothing happens to this session, which takes no work, so only the end itself can cut its connection.
				beside := r.ConnectWith(t, r.machine, wire.Hello{})
				check(t, h.connect(beside, secretServer))
				if _, open := r.network.state(); open != 1 {
					t.Fatalf("%d connections are open", open)
				}
				row.end(r, h)
				if _, open := r.network.state(); open != 0 {
					t.Error("its connection is still open")
				}
				time.Sleep(time.Millisecond) // A session must be newer than its machine's reset.
				r.wantNoWay(r.ConnectWith(t, r.machine, wire.Hello{}), h, "what has ended")
			})
		})
	}
}

func TestWhatTheHostDialsForAMachine(t *testing.T) {
	listed := job.Network{
		Allow:     []string{"web.test", "own.test", "loop.test:8080", "localhost:8080", ownAddress + ":7022"},
		HostPorts: []uint16{ownPort, 11434},
	}
	internet := job.Network{Internet: true}
	for _, row := range []struct {
		fenced    bool
		network   job.Network
		to, dials string
	}{
		{false, listed, "localhost:11434", "127.0.0.1:11434"},
		{false, listed, "web.test:443", ""},
		{false, internet, "web.test:443", ""},
		{false, listed, "localhost:11435", ""},
		{false, listed, "localhost:7022", ""},
		{true, listed, "web.test:443", "203.0.113.8:443"},
		{true, listed, "web.test:22", ""},
		{true, listed, "api.test:443", ""},
		{true, listed, "localhost:11435", ""},
		{true, listed, "localhost:8080", ""},
		{true, listed, "127.0.0.2:11434", ""},
		{true, listed, "loop.test:8080", ""},
		{true, listed, "own.test:443", ""},
		{true, listed, "localhost:7022", ""},
		{true, listed, ownAddress + ":7022", ""},
		{true, internet, "web.test:22", "203.0.113.8:22"},
		{true, internet, "lan.test:80", ""},
		{true, internet, "own.test:80", ""},
		{true, internet, "loop.test:80", ""},
		{true, internet, ownAddress + ":80", ""},
	} {
		withRelayRig(t, func(t *testing.T, r relayRig) {
			plan := ledger.DefaultPlan(r.machine)
			plan.Fenced = row.fenced
			r.SetPlan(t, plan)
			to, err := job.ParseRule(row.to)
			check(t, err)
			h := r.startRun(func(j *job.Job) { j.Network = row.network })
			err = h.connect(r.c, reach.Target{Host: to.Host, Port: to.Port})
			dialed, _ := r.network.state()
			isDenied := errors.As(err, new(*reach.Denial)) && len(dialed) == 0
			if row.dials == "" && !isDenied || row.dials != "" && !slices.Contains(dialed, row.dials) {
				t.Errorf("%+v: dialed %v: %v", row, dialed, err)
			}
		})
	}
}
