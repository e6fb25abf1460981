package capture

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// A slowBucket makes a grant only when it is told to, and counts those that no Drop has voided.
type slowBucket struct {
	proceed chan struct{}
	valid   int
}

func (b *slowBucket) Grant(context.Context, string, storage.Ref, []byte) (string, http.Header, error) {
	<-b.proceed
	b.valid++
	return "url", nil, nil
}

func (b *slowBucket) Drop(string) error {
	b.valid = 0
	return nil
}

// begin has an operator wait until ctx ends, and a stick begin its capture and return a way to ask for a grant.
func begin(ctx context.Context, t *testing.T, b Bucket) (ask func() error, awaited chan error) {
	cs, awaited := &Captures{Bucket: b, Budget: leastCharge, Logf: t.Logf}, make(chan error, 1)
	go func() { awaited <- cs.Await(ctx, "One", func(wire.CaptureState) error { return nil }) }()
	synctest.Wait()
	s := cs.From("one")
	if _, err := s.Handle(wire.New(wire.OpCapture, "", wire.Capture{Version: wire.CaptureVersion})); err != nil {
		t.Fatal(err)
	}
	return func() error {
		piece := wire.Piece{Ref: storage.RefOf([]byte("x")), MD5: make([]byte, 16)}
		_, err := s.Handle(wire.New(wire.OpChunk, "", piece))
		return err
	}, awaited
}

func TestNoGrantOutlivesItsCapture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &slowBucket{proceed: make(chan struct{})}
		ctx, stop := context.WithCancel(t.Context())
		ask, awaited := begin(ctx, t, b)
		go func() { _ = ask() }()
		time.Sleep(time.Second)
		stop()
		synctest.Wait()
		close(b.proceed)
		<-awaited
		synctest.Wait()
		if err := ask(); err == nil || b.valid != 0 {
			t.Errorf("%d grants are valid, and another request got %v", b.valid, err)
		}
	})
}

func TestBudgetEndsACapture(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &slowBucket{proceed: make(chan struct{})}
		close(b.proceed)
		ask, awaited := begin(t.Context(), t, b)
		first, second, operator := ask(), ask(), <-awaited
		if first != nil || !refusal.Is(operator, refusal.CaptureTooLarge) {
			t.Fatalf("the first chunk got %v, and the operator %v", first, operator)
		}
		if !wire.IsFinal(second) || refusal.Is(second, refusal.CaptureTooLarge) || second.Error() != operator.Error() {
			t.Errorf("the stick was told %#v", second)
		}
	})
}
