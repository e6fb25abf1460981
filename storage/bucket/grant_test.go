package bucket

import (
	"crypto/md5"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"playpen/storage"
)

func TestGrantEndsWithItsTimeAndItsServer(t *testing.T) {
	s, _ := NewServer(Dir(t.TempDir()))
	restarted, _ := NewServer(s.Dir)
	sum := md5.Sum([]byte("x"))
	url, header, err := s.Grant(t.Context(), "run", storage.RefOf([]byte("x")), sum[:])
	if err != nil {
		t.Fatal(err)
	}
	r := httptest.NewRequest(http.MethodPut, url, strings.NewReader("x"))
	r.Header = header
	if err := s.checkGrant(r, time.Now()); err != nil {
		t.Errorf("a fresh grant: %v", err)
	}
	if s.checkGrant(r, time.Now().Add(grantLifetime+time.Minute)) == nil || restarted.checkGrant(r, time.Now()) == nil {
		t.Error("a stale grant was accepted")
	}
	if _, _, err := s.Grant(t.Context(), "../keys", storage.RefOf([]byte("x")), sum[:]); err == nil {
		t.Error("a key outside runs/ was granted")
	}
}
