package bucket

import (
	"context"
	"net/http"
	"sync"
	"time"

	"playpen/storage"
)

const relearnAfter = time.Minute

// A Forwarder is a Service as the host uses it. What reached the embedded bucket
// for a run counts as having arrived, and moves on when the run is sealed.
type Forwarder struct {
	*Service
	embedded *Server
	learning sync.Mutex
	logf     func(format string, args ...any)
}

// NewForwarder also notes in the embedded bucket's folder that outside holds results.
func NewForwarder(embedded *Server, outside *Service, logf func(format string, args ...any)) (*Forwarder, error) {
	f := &Forwarder{Service: outside, embedded: embedded, logf: logf}
	f.direct()
	return f, embedded.remember(outside)
}

// direct reports whether machines can upload to the service. If that is not known yet, it starts a test in the
// background.
func (f *Forwarder) direct() bool {
	known := f.form.Load() != nil
	if !known && !f.settings.ViaHost && f.learning.TryLock() {
		go func() {
			defer f.learning.Unlock()
			if err := f.learnForm(context.Background()); err != nil {
				f.logf("machines upload to this host for now: %v", err)
				time.Sleep(relearnAfter)
			} else {
				f.logf("the bucket takes uploads from machines")
			}
		}()
	}
	return known && !f.settings.ViaHost
}

// Grant never waits for the service. It is the embedded bucket's under Settings.ViaHost,
// and until the service has been seen to take a grant.
func (f *Forwarder) Grant(ctx context.Context, id string, ref storage.Ref, md5sum []byte) (string, http.Header, error) {
	if !f.direct() {
		return f.embedded.Grant(ctx, id, ref, md5sum)
	}
	return f.Service.Grant(ctx, id, ref, md5sum)
}

// Objects returns the objects of a run, in whichever of the two they are.
func (f *Forwarder) Objects(id string) (storage.Source, error) {
	near, err := f.embedded.Objects(id)
	far, _ := f.Service.Objects(id)
	return either(near, far), err
}

// Seal leaves the whole run in the Service, and nothing of it in the embedded bucket.
func (f *Forwarder) Seal(ctx context.Context, id string, objects []Object, receipt []byte) error {
	near, err := f.embedded.run(id)
	if err != nil {
		return err
	}
	entries, err := storage.ReadDir(string(near))
	if err != nil {
		return err
	}
	for _, e := range entries {
		digest, err := storage.ParseDigest(e.Name())
		if err != nil {
			continue // It is a draft or a receipt.
		}
		info, err := e.Info()
		if err != nil {
			return err
		}
		objects = append(objects, Object{Ref: storage.Ref{Digest: digest, Size: info.Size()}, From: near})
	}
	if err := f.Service.Seal(ctx, id, objects, receipt); err != nil {
		return err
	}
	return f.embedded.Dir.Drop(id)
}
