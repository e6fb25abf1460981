package api

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"playpen/internal/cli/unixsocket"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
)

// serve gives s a ledger, and answers at a socket until the test ends.
func serve(t *testing.T, s *Server) socket.Client {
	dir := t.TempDir()
	var err error
	s.Ledger, err = ledger.Open(filepath.Join(dir, "ledger"))
	check(t, err)
	path := filepath.Join(dir, "socket")
	l, err := unixsocket.Listen(path)
	check(t, err)
	var wg sync.WaitGroup
	wg.Go(func() { s.Serve(t.Context(), l) })
	t.Cleanup(func() {
		wg.Wait()
		s.Ledger.Close()
	})
	return socket.Client(path)
}

func TestHostHasActedOnAChangeBeforeItIsAnswered(t *testing.T) {
	s := &Server{}
	seen := make(chan int, 3)
	s.Reload = func() error {
		plans, err := s.Ledger.Plans()
		seen <- len(plans)
		return err
	}
	c := serve(t, s)
	check(t, c.Apply(t.Context(), ledger.Change{Plans: []ledger.Plan{ledger.DefaultPlan("vm")}}))
	check(t, c.Apply(t.Context(), ledger.Change{Forget: []string{job.NewID()}}))
	check(t, c.Apply(t.Context(), ledger.Change{Retire: []string{"VM"}}))
	if len(seen) != 2 || <-seen != 1 || <-seen != 0 {
		t.Error("the host did not reload once after the plan and once after the retirement")
	}
}

// If these were taken for a server that is down, the command would wait for the server's lock.
func TestFailedChangeIsARefusal(t *testing.T) {
	s := &Server{Reload: func() error { return errors.New("no luck") }}
	c := serve(t, s)
	change := ledger.Change{Revoke: []string{"laptop"}}
	if err := c.Apply(t.Context(), change); !refusal.Is(err, refusal.NotInForce) {
		t.Errorf("when the host cannot reload: %v", err)
	}
	check(t, os.Remove(filepath.Join(filepath.Dir(string(c)), "ledger")))
	if err := c.Apply(t.Context(), change); !refusal.Is(err, refusal.NotStored) {
		t.Errorf("when the ledger is gone: %v", err)
	}
}

func TestWhatANewerCommandSendsIsRefusedWhole(t *testing.T) {
	s := &Server{}
	c := serve(t, s)
	current := hostapi.Request{Version: hostapi.Version}
	change := wire.New(hostapi.OpApply, "", current)
	change.Data = []byte(`{"plans": [{"machine": "vm"}], "something_new": true}`)
	for name, m := range map[string]wire.Message{
		"version": wire.New(hostapi.OpStatus, "", hostapi.Request{Version: hostapi.Version + 1}),
		"request": wire.New("something-new", "", current),
		"change":  change,
	} {
		stream, err := unixsocket.Dial(string(c))
		check(t, err)
		conn := wire.NewConn(stream)
		check(t, conn.Send(m))
		reply, err := conn.Receive()
		check(t, errors.Join(err, conn.Close()))
		if err := reply.Decode(nil); !refusal.Is(err, refusal.OtherVersion) {
			t.Errorf("a newer %s: %v", name, err)
		}
	}
	if plans, _ := s.Ledger.Plans(); len(plans) > 0 {
		t.Error("a part of the change was stored")
	}
}

// endlessRun logs two lines, and goes on until its follower leaves.
type endlessRun struct {
	Runs
	left chan struct{}
}

func (r endlessRun) Follow(
	ctx context.Context, id string, _ job.Offsets, _ bool, emit func(job.Update) error,
) (job.Run, error) {
	defer close(r.left)
	err := errors.Join(emit(job.Update{Data: []byte(id)}), emit(job.Update{Data: []byte("\xff\x00")}))
	<-ctx.Done()
	return job.Run{}, err
}

func TestFollowCarriesBytesAndEndsWithItsClient(t *testing.T) {
	run := endlessRun{left: make(chan struct{})}
	enough := errors.New("enough")
	var got []string
	_, err := serve(t, &Server{Runs: run}).Follow(t.Context(), "id", job.Offsets{}, true, nil, func(u job.Update) error {
		got = append(got, string(u.Data))
		if len(got) == 2 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) || !slices.Equal(got, []string{"id", "\xff\x00"}) {
		t.Errorf("got %q and %v", got, err)
	}
	<-run.left
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
