package client

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/cli/unixsocket"
	"playpen/internal/host/api"
	"playpen/internal/host/ledger"
	"playpen/storage"
)

func TestOnlyWhoeverHoldsTheLockWritesTheLedger(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c := New(home.Host(t.TempDir()))
	defer c.Close()
	l, err := c.Ledger()
	check(err)
	plan := func(ctx context.Context, name string) error {
		return c.Apply(ctx, ledger.Change{Plans: []ledger.Plan{ledger.DefaultPlan(name)}})
	}
	check(plan(t.Context(), "with no server"))

	// A server that is starting holds the lock, and does not answer yet.
	lock, err := storage.TryLock(string(c.Home))
	check(err)
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := plan(brief, "given up"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("behind the server's back: %v", err)
	}
	done := make(chan error)
	go func() { done <- plan(t.Context(), "as it starts") }()
	listener, err := unixsocket.Listen(c.Home.Socket())
	check(err)
	reloads := 0
	server := &api.Server{Ledger: l, Reload: func() error { reloads++; return nil }}
	serving, stop := context.WithCancel(t.Context())
	go func() {
		server.Serve(serving, listener)
		done <- nil
	}()
	check(<-done)

	// A server that is stopping still holds the lock, and no longer answers.
	stop()
	<-done
	go func() { done <- plan(t.Context(), "as it stops") }()
	check(lock.Close())
	check(<-done)
	if plans, err := l.Plans(); len(plans) != 3 || reloads != 1 {
		t.Errorf("the server made %d changes, and the ledger has %v, %v", reloads, plans, err)
	}
}

func TestALedgerThatWasReplacedIsOpenedAgain(t *testing.T) {
	c := New(home.Host(t.TempDir()))
	defer c.Close()
	change := ledger.Change{Plans: []ledger.Plan{ledger.DefaultPlan("old")}}
	if err := c.Apply(t.Context(), change); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Remove(c.Home.Ledger()), ledger.Replace(c.Home)); err != nil {
		t.Fatal(err)
	}
	l, err := c.Renewed().Ledger()
	if err != nil {
		t.Fatal(err)
	}
	if plans, err := l.Plans(); err != nil || len(plans) > 0 {
		t.Errorf("the new ledger holds %v (%v)", plans, err)
	}
}
