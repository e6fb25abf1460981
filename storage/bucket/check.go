package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"

	"playpen/storage"
)

// A Bucket is what a Server, a Service and a Forwarder have in common.
type Bucket interface {
	// Grant returns a request that can store those bytes for that run, and nothing else.
	Grant(ctx context.Context, id string, ref storage.Ref, md5 []byte) (url string, _ http.Header, _ error)
	// Objects returns what is stored for a run.
	Objects(id string) (storage.Source, error)
	// Seal durably stores objects, and then the receipt.
	Seal(ctx context.Context, id string, objects []Object, receipt []byte) error
	// Drop removes what is stored for a run.
	Drop(id string) error
}

// newProbeID returns an ID that no run has.
func newProbeID() string { return "probe-" + rand.Text() }

// Check stores an object of that size in b, reads it back, and removes it.
func Check(ctx context.Context, b Bucket, size int64) error {
	id := newProbeID()
	err := roundTrip(ctx, b, id, noise(size))
	return cmp.Or(err, b.Drop(id))
}

func roundTrip(ctx context.Context, b Bucket, id string, o Object) error {
	if err := b.Seal(ctx, id, []Object{o}, []byte("{}")); err != nil {
		return err
	}
	objects, err := b.Objects(id)
	if err == nil {
		err = storage.Copy(ctx, io.Discard, objects, o.Ref)
	}
	if storage.IsDamage(err) {
		return fmt.Errorf("the bucket does not give back what it was given (%w); use another service", err)
	}
	return err
}

// noise returns content that no service can compress or already hold, and that takes no memory.
func noise(size int64) Object {
	var seed [32]byte
	rand.Read(seed[:])
	open := func() io.Reader { return io.LimitReader(mathrand.NewChaCha8(seed), size) }
	ref, _ := storage.Measure(open())
	return Object{Ref: ref, From: storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		return storage.Stream(open()).CopyTo(ctx, w, ref)
	})}
}
