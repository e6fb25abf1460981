package uplink

import (
	"context"
	"errors"
	"testing"
)

func TestAwaitWaitsForALiveConnectionOrARefusal(t *testing.T) {
	s := NewSession(Identity{}, nil, nil)
	cut, live := &Control{Link: &Link{done: make(chan struct{})}}, &Control{Link: &Link{}}
	close(cut.done)
	s.set(cut, nil)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Await(ended); !errors.Is(err, ErrCut) {
		t.Errorf("with a cut connection: %v", err)
	}
	go s.set(nil, refusal{"revoked"})
	if _, err := s.Await(t.Context()); !IsRefusal(err) {
		t.Errorf("after a refusal: %v", err)
	}
	s.set(live, nil)
	if c, err := s.Await(t.Context()); c != live {
		t.Errorf("once let in again: %v", err)
	}
}
