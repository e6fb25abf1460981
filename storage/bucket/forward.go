package bucket

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"os"

	"playpen/storage"
)

// A Forwarder is a Service as the host uses it. What reached the embedded bucket
// for a run counts as having arrived, and moves on when the run is sealed.
type Forwarder struct {
	*Service
	embedded *Server
}

// NewForwarder also notes in the embedded bucket's folder that outside holds results.
func NewForwarder(embedded *Server, outside *Service) (*Forwarder, error) {
	return &Forwarder{outside, embedded}, embedded.remember(outside)
}

// Grant is the Service's, or under Settings.ViaHost the embedded bucket's.
func (f *Forwarder) Grant(ctx context.Context, id string, ref storage.Ref, md5sum []byte) (string, http.Header, error) {
	if f.settings.ViaHost {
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
	entries, err := os.ReadDir(string(near))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		digest, notObject := storage.ParseDigest(e.Name())
		if notObject != nil {
			continue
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
