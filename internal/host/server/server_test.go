package server

import (
	"context"
	"io"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/hostapi"
	"playpen/storage"
)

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
