package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"playpen/storage"
)

// A subject is a bucket under test, with what a machine and the operator need to use it.
type subject struct {
	whole
	transport http.RoundTripper
	signer    *minio.Client
	probe     func(context.Context) ([]string, error)
	form      grantForm
}

type whole interface {
	Bucket
	Receipt(ctx context.Context, id string, limit int64) ([]byte, error)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serveEmbedded(t *testing.T) subject {
	s, err := NewServer(Dir(t.TempDir()))
	check(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go s.Serve(t.Context(), l) //nolint:errcheck // The requests would fail.
	return subject{s, &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", l.Addr().String())
		},
	}, s.presigner, s.Probe, fullForm}
}

func TestEmbeddedBucketConforms(t *testing.T) { serveEmbedded(t).conforms(t) }

func TestDropAllTakesThePrefixAndNoMore(t *testing.T) {
	s := serveEmbedded(t)
	server, data := s.whole.(*Server), []byte("data")
	for _, id := range []string{"a", "ab", "abc", "b"} {
		check(t, s.Seal(t.Context(), id, []Object{objectOf(data)}, []byte("receipt")))
	}
	check(t, server.DropAll("ab"))
	for _, prefix := range []string{"", ".", "..", "../runs", "b/"} {
		if server.DropAll(prefix) == nil {
			t.Errorf("the prefix %q was accepted", prefix)
		}
	}
	for id, want := range map[string]bool{"a": true, "ab": false, "abc": false, "b": true} {
		if holds(t, s, id, data) != want {
			t.Errorf("holding %s should be %t", id, want)
		}
	}
}

// Conforms runs the suite on an outside bucket.
func Conforms(t *testing.T, b *Service) {
	check(t, b.learnForm(t.Context()))
	subject{b, b.transport, b.presigner, b.Probe, *b.form.Load()}.conforms(t)
}

func (s subject) upload(t *testing.T, id string, data []byte) int {
	sum := md5.Sum(data)
	url, header, err := s.Grant(t.Context(), id, storage.RefOf(data), sum[:])
	check(t, err)
	return s.put(t, url, header, data)
}

func (s subject) put(t *testing.T, url string, header http.Header, data []byte) int {
	request, err := http.NewRequest(http.MethodPut, url, bytes.NewReader(data))
	check(t, err)
	request.Header = header
	response, err := s.transport.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// holds fails the test unless the answer is a clear yes or no.
func holds(t *testing.T, b interface {
	Objects(string) (storage.Source, error)
}, id string, data []byte) bool {
	t.Helper()
	objects, err := b.Objects(id)
	check(t, err)
	if err = storage.Copy(t.Context(), io.Discard, objects, storage.RefOf(data)); errors.As(err,
		new(*storage.MissingError)) {
		return false
	}
	check(t, err)
	return true
}

func (s subject) conforms(t *testing.T) {
	small := []byte("small")
	t.Run("a grant stores the largest piece, and may be repeated", func(t *testing.T) {
		piece := bytes.Repeat([]byte("0123456789abcdef"), 1<<20)
		if holds(t, s, "piece", piece) || s.upload(t, "piece", piece) != http.StatusOK || !holds(t, s, "piece", piece) ||
			holds(t, s, "other", piece) {
			t.Error("it is not where it was granted, and only there")
		}
		s.upload(t, "piece", small)
		if status := s.upload(t, "piece", small); status != http.StatusOK && status != http.StatusPreconditionFailed ||
			!holds(t, s, "piece", small) {
			t.Errorf("a repeat was answered with %d", status)
		}
	})
	t.Run("a grant does nothing else", func(t *testing.T) {
		if excess, err := s.probe(t.Context()); err != nil || len(excess) > 0 {
			t.Errorf("it can %q: %v", excess, err)
		}
	})
	t.Run("an expired grant is refused, and a new one works", func(t *testing.T) {
		sum := md5.Sum(small)
		url, header, err := presign(t.Context(), s.signer, name, "late", storage.RefOf(small), sum[:], time.Second, s.form)
		check(t, err)
		time.Sleep(2100 * time.Millisecond)
		if status := s.put(t, url, header, small); status/100 != 4 || holds(t, s, "late", small) {
			t.Errorf("it was answered with %d", status)
		}
		if s.upload(t, "late", small); !holds(t, s, "late", small) {
			t.Error("the new one stored nothing")
		}
	})
	t.Run("sealing stores the objects and replaces the receipt", func(t *testing.T) {
		if _, err := s.Receipt(t.Context(), "sealed", 100); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("no receipt yet: %v", err)
		}
		for _, receipt := range []string{"first", "second"} {
			check(t, s.Seal(t.Context(), "sealed", []Object{objectOf(nil), objectOf(small), objectOf(small)}, []byte(receipt)))
			if got, err := s.Receipt(t.Context(), "sealed", 6); string(got) != receipt || err != nil ||
				!holds(t, s, "sealed", small) {
				t.Errorf("got %q, %v", got, err)
			}
		}
		if _, err := s.Receipt(t.Context(), "sealed", 5); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("a receipt over the limit: %v", err)
		}
	})
	t.Run("a source that goes wrong leaves no object and no receipt", func(t *testing.T) {
		for _, wrong := range []string{"SMALL", "smal", "smaller"} {
			err := s.Seal(t.Context(), "wrong",
				[]Object{{Ref: storage.RefOf(small), From: storage.Stream(strings.NewReader(wrong))}}, []byte("receipt"))
			if _, receiptErr := s.Receipt(t.Context(), "wrong", 100); !errors.As(err, new(*storage.CorruptError)) ||
				receiptErr == nil || holds(t, s, "wrong", small) {
				t.Errorf("%s: %v", wrong, err)
			}
		}
	})
	t.Run("dropping takes what is named and no more", func(t *testing.T) {
		for _, id := range []string{"a", "ab", "b"} {
			check(t, s.Seal(t.Context(), id, []Object{objectOf(small)}, []byte("receipt")))
		}
		check(t, errors.Join(s.Drop("a"), s.Drop("a"), s.Drop("never")))
		if _, err := s.Receipt(t.Context(), "a", 100); err == nil || holds(t, s, "a", small) || !holds(t, s, "ab", small) {
			t.Error("Drop")
		}
		for _, id := range []string{"", ".", "..", "../runs", "b/"} {
			if _, err := s.Objects(id); err == nil || s.Drop(id) == nil || s.Seal(t.Context(), id, nil, small) == nil {
				t.Errorf("the ID %q was accepted", id)
			}
		}
		if !holds(t, s, "b", small) {
			t.Error("a refused ID took another run with it")
		}
	})
}
