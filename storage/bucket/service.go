package bucket

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"

	"playpen/storage"
)

// Settings say where an outside bucket is. With no Endpoint there is none.
type Settings struct {
	// Endpoint is a URL with no path.
	Endpoint, Name, Region string
	// Key reads, writes, lists and deletes. GrantKey, if set, signs grants in its place.
	Key, GrantKey struct{ ID, Secret string }
	// Authority, if set, holds the PEM certificates to trust in place of the system's.
	Authority []byte
	// ViaHost has machines upload to the embedded bucket, from which the host passes it on.
	ViaHost bool
}

// A Service is a bucket of any S3 service, laid out as a Dir is.
type Service struct {
	settings          Settings
	client, presigner *minio.Client
	transport         *http.Transport
	form              atomic.Pointer[grantForm] // It is nil until it has been learned.
}

// NewService returns nil if s names no bucket. It makes no connection.
func NewService(s Settings) (*Service, error) {
	if s.Endpoint == "" {
		return nil, nil
	}
	endpoint, err := url.Parse(s.Endpoint)
	if err != nil {
		return nil, err
	}
	b := &Service{settings: s}
	if b.transport, err = newTransport(s.Authority); err != nil {
		return nil, err
	}
	connect := func(key struct{ ID, Secret string }) (*minio.Client, error) {
		return minio.New(endpoint.Host, &minio.Options{
			Creds: credentials.NewStaticV4(key.ID, key.Secret, ""), Secure: endpoint.Scheme != "http",
			Region: cmp.Or(s.Region, region), Transport: b.transport, MaxRetries: 3,
		})
	}
	if b.client, err = connect(s.Key); err == nil {
		b.presigner, err = connect(cmp.Or(s.GrantKey, s.Key))
	}
	return b, err
}

// String is the bucket's address. It holds no secret.
func (b *Service) String() string { return b.settings.Endpoint + "/" + b.settings.Name }

// Grant is as for a Server, as far as the service honours what is signed; see Probe.
// The first call asks the service what it takes, and later ones make no request.
// The error is a *GrantError if the service takes no grant, or only one that could do more.
func (b *Service) Grant(ctx context.Context, id string, ref storage.Ref, md5sum []byte) (string, http.Header, error) {
	if b.form.Load() == nil {
		if err := b.learnForm(ctx); err != nil {
			return "", nil, err
		}
	}
	return presign(ctx, b.presigner, b.settings.Name, id, ref, md5sum, grantLifetime, *b.form.Load())
}

// Objects returns the objects of a run.
func (b *Service) Objects(id string) (storage.Source, error) {
	folder, err := folderOf(id)
	return storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		body, err := b.get(ctx, folder+ref.Digest.String(), &storage.MissingError{Ref: ref})
		if err != nil {
			return err
		}
		defer body.Close()
		return storage.Stream(body).CopyTo(ctx, w, ref)
	}), err
}

// Receipt returns a run's receipt, unchecked, reading at most limit bytes.
func (b *Service) Receipt(ctx context.Context, id string, limit int64) ([]byte, error) {
	folder, err := folderOf(id)
	if err != nil {
		return nil, err
	}
	address := b.String() + "/" + folder + ReceiptName
	body, err := b.get(ctx, folder+ReceiptName, &fs.PathError{Op: "read", Path: address, Err: fs.ErrNotExist})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return storage.ReadLimited(body, address, limit)
}

// Seal stores objects and then the receipt, in place of any earlier one.
func (b *Service) Seal(ctx context.Context, id string, objects []Object, receipt []byte) error {
	folder, err := folderOf(id)
	if err != nil {
		return err
	}
	var g errgroup.Group
	g.SetLimit(4)
	seen := map[storage.Ref]bool{}
	for _, o := range objects {
		if o.Size > 0 && !seen[o.Ref] { // Empty content is never read back, so it need not be stored.
			seen[o.Ref] = true
			g.Go(func() error { return b.put(ctx, folder+o.Digest.String(), o) })
		}
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return b.put(ctx, folder+ReceiptName, objectOf(receipt))
}

// Drop removes the objects under id. A grant for it that is still out stays good until it expires.
func (b *Service) Drop(id string) error {
	folder, err := folderOf(id)
	if err != nil {
		return err
	}
	// Objects are deleted one by one, since services disagree on what a bulk request must carry.
	g, ctx := errgroup.WithContext(context.Background())
	g.SetLimit(8)
	listing := minio.ListObjectsOptions{Prefix: folder, Recursive: true}
	for o := range b.client.ListObjectsIter(ctx, b.settings.Name, listing) {
		g.Go(func() error {
			if o.Err != nil {
				return o.Err
			}
			return b.client.RemoveObject(ctx, b.settings.Name, o.Key, minio.RemoveObjectOptions{})
		})
	}
	return b.explain(g.Wait())
}

func objectOf(data []byte) Object {
	from := func(_ context.Context, w io.Writer, _ storage.Ref) error {
		_, err := w.Write(data)
		return err
	}
	return Object{Ref: storage.RefOf(data), From: storage.SourceFunc(from)}
}
