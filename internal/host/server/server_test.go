package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	operator "playpen/internal/operator/fleet"
	"playpen/internal/operator/images"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/qemu/guest"
	"playpen/storage"
	"playpen/test/qemutest"
)

func TestMain(m *testing.M) { qemutest.Main(m) }

// otherServer holds the lock until it is asked to step aside.
type otherServer struct {
	onDemand bool
	lock     io.Closer
}

func (o otherServer) Status(context.Context) (hostapi.Status, error) {
	return hostapi.Status{OnDemand: o.onDemand}, nil
}

func (o otherServer) StepAside(context.Context) error { return o.lock.Close() }

func TestOnlyAServerOnDemandGivesWayAndOnlyToARealOne(t *testing.T) {
	for _, c := range []struct{ ours, theirs, locked, refused bool }{
		{theirs: true, locked: true}, {refused: true}, {ours: true}, {ours: true, theirs: true},
	} {
		dir := t.TempDir()
		held, err := storage.TryLock(dir)
		if err != nil {
			t.Fatal(err)
		}
		s := Server{Home: home.Host(dir), OnDemand: c.ours, Other: otherServer{c.theirs, held}, Logf: t.Logf}
		if lock, err := s.lock(t.Context()); (lock != nil) != c.locked || (err != nil) != c.refused {
			t.Errorf("%+v: %v, %v", c, lock, err)
		}
	}
}

func TestAPoolsMachineLosesItsKeyAndGetsAnInvitation(t *testing.T) {
	qemuLog := qemutest.Install(t)
	c := client.New(home.Host(t.TempDir() + "/home"))
	defer c.Close()
	disk := images.Source{Path: "-", Stdin: strings.NewReader("a disk")}
	image, captureErr := images.Capture(t.Context(), c, console.Printer{Stderr: io.Discard}, "clean", disk)
	card, cardErr := operator.CardOf(c.Home)
	l, ledgerErr := c.Ledger()
	applyErr := c.Apply(t.Context(), ledger.Change{Admit: []ledger.Member{{Name: "vm", Key: []byte("old")}}})
	if err := errors.Join(captureErr, cardErr, ledgerErr, applyErr); err != nil {
		t.Fatal(err)
	}
	pruned, loopback := false, net.IPv4(127, 0, 0, 1)
	r := resetter{
		home: c.Home, ledger: l, card: card, logf: t.Logf, prune: func() { pruned = true },
		share: &net.TCPAddr{IP: loopback, Port: 1000}, bucket: &net.TCPAddr{IP: loopback, Port: 1001},
	}
	plan := ledger.DefaultPlan("vm")
	plan.Pool, plan.Driver, plan.Settings = "vm", "qemu", []byte(`{"image":"missing"}`)
	_, err := r.drive(t.Context(), plan)
	if _, gone := l.Member("vm"); err == nil || !errors.Is(gone, ledger.ErrNotFound) || !pruned {
		t.Fatal("a reset that fails must still end the old key:", err, gone, pruned)
	}

	plan.Settings = []byte(`{"image":"clean","accel":"tcg","memory":268435456,"cpus":1,"sandboxed_only":true}`)
	fresh, err := r.drive(t.Context(), plan)
	if err != nil || fresh.To != "image "+image.Pinned {
		t.Fatal(fresh.To, err)
	}
	defer fresh.Stop()
	if err := fresh.Admit(); err != nil {
		t.Fatal(err)
	}
	for start := time.Now(); len(qemuLog()) < 3; time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the guest was sent nothing:", qemuLog())
		}
	}
	boot, resume := qemuLog()[0], qemuLog()[1]
	for _, want := range []string{
		"guestfwd=tcp:10.0.2.100:1000-cmd:", "--relay 127.0.0.1:1001 --relay-slots " + c.Home.RelaySlots("vm"),
	} {
		if !strings.Contains(resume, want) || strings.Contains(boot, want) {
			t.Errorf("only the second must have %s:\n%s%s", want, boot, resume)
		}
	}
	var sent guest.Handover
	if err := json.Unmarshal([]byte(qemuLog()[2]), &sent); err != nil || sent.Unconfined {
		t.Fatal(sent, err)
	}
	token, err := wire.ParseToken(sent.Invitation)
	if err != nil || token.Name != "vm" || strings.Join(token.Addresses, " ") != "10.0.2.100:1000" {
		t.Error(token, err)
	}
}
