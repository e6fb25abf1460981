package bucket

import (
	"crypto/md5"
	"net/http"
	"net/url"
	"reflect"
	"testing"
	"time"

	"playpen/storage"
)

func FuzzGrant(f *testing.F) {
	s, _ := NewServer(Dir(f.TempDir()))
	sum, issued := md5.Sum([]byte("x")), time.Now()
	granted, header, err := s.Grant(f.Context(), "run", storage.RefOf([]byte("x")), sum[:])
	if err != nil {
		f.Fatal(err)
	}
	want, _ := url.Parse(granted)
	// Each process of the fuzzer has its own secret, so an input is an edit of that one's grant.
	f.Add(uint16(0), uint16(0), "", "Accept", "*/*", int64(1))
	f.Add(uint16(len(granted)), uint16(0), "&X-Amz-Expires=999999", "Accept", "", int64(1))
	f.Add(uint16(len("https://"+Host+"/playpen/runs/")), uint16(0), "other/", "Accept", "", int64(1))
	f.Add(uint16(0), uint16(0), "", "If-None-Match", "", int64(1))
	f.Add(uint16(0), uint16(0), "", "Accept", "", int64(-1))
	f.Fuzz(func(t *testing.T, at, remove uint16, insert, name, value string, length int64) {
		from := min(int(at), len(granted))
		edited := granted[:from] + insert + granted[min(from+int(remove), len(granted)):]
		r, err := http.NewRequest(http.MethodPut, edited, nil)
		if err != nil {
			return
		}
		r.Header, r.ContentLength = header.Clone(), length
		r.Header.Set(name, value)
		if err := s.checkGrant(r, issued); err != nil {
			if edited == granted && name == "Accept" && length == 1 {
				t.Error(err)
			}
			return
		}
		same := r.URL.Path == want.Path && length == 1 && reflect.DeepEqual(r.URL.Query(), want.Query())
		for _, name := range []string{"Content-MD5", "If-None-Match", "X-Amz-Checksum-Sha256"} {
			same = same && r.Header.Get(name) == header.Get(name)
		}
		if !same {
			t.Errorf("the grant also covers %d bytes at %s with %v", length, edited, r.Header)
		}
	})
}
