package bucket_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"playpen/storage/bucket"
	"playpen/test/s3test"
)

func open(t *testing.T, settings bucket.Settings) *bucket.Service {
	b, err := bucket.NewService(settings)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestProbeFindsEveryMisuseAndLeavesNothing(t *testing.T) {
	lax := s3test.NewLax(t)
	excess, err := open(t, lax.Settings).Probe(t.Context())
	want := []string{
		"write other bytes", "write more bytes", "overwrite an object", "write under another key", "copy another object",
		"read an object", "make its object public", "list the bucket", "delete an object",
		"read with no grant", "write with no grant", "list with no grant", "delete with no grant",
	}
	if err != nil || !slices.Equal(excess, want) || lax.Holds("") > 0 {
		t.Errorf("got %q, %v, and %d objects are left", excess, err, lax.Holds(""))
	}
}

func TestProbeGivesNoVerdictWhenItCannotTell(t *testing.T) {
	lax, reads := s3test.NewLax(t), 0
	lax.Refuse(func(r *http.Request) (int, string) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/runs/") {
			if reads++; reads > 3 {
				return http.StatusInsufficientStorage, "broken"
			}
		}
		return 0, ""
	})
	if excess, err := open(t, lax.Settings).Probe(t.Context()); err == nil || excess != nil {
		t.Errorf("got %q, %v", excess, err)
	}
}

// refusesGrants checks that Probe finds the bucket working, and blames those causes and not the key.
func refusesGrants(t *testing.T, settings bucket.Settings, causes ...string) {
	t.Helper()
	_, err := open(t, settings).Probe(t.Context())
	if !errors.As(err, new(*bucket.GrantError)) || strings.Contains(err.Error(), "check the key") {
		t.Fatalf("got %v", err)
	}
	for _, cause := range causes {
		if !strings.Contains(err.Error(), cause) {
			t.Errorf("%q lacks %q", err, cause)
		}
	}
}

func TestNoGrantLeavesOutAHeaderWhereTheRestIsNotEnforced(t *testing.T) {
	lax := s3test.NewLax(t)
	lax.Refuse(s3test.TwoChecksums)
	refusesGrants(t, lax.Settings, "Content-MD5", "one non-default checksum", "write other bytes", "via_host")
	lax.Refuse(s3test.ConditionalPut)
	refusesGrants(t, lax.Settings, "If-None-Match", "501", "overwrite an object", "via_host")
	if left := lax.Holds(""); left > 0 {
		t.Errorf("%d objects are left", left)
	}
}

func refuseGrantsWith(status int) s3test.Refusal {
	return func(r *http.Request) (int, string) {
		if r.URL.Query().Has("X-Amz-Signature") {
			return status, "not now"
		}
		return 0, ""
	}
}

func TestAServiceInTroubleIsNotTakenForAWrongKey(t *testing.T) {
	lax := s3test.NewLax(t)
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		lax.Refuse(refuseGrantsWith(status))
		refusesGrants(t, lax.Settings, "not now", "healthy")
	}
}

func TestProbeViaHostNeedsNoGrantAndStillFindsAnOpenBucket(t *testing.T) {
	lax := s3test.NewLax(t)
	lax.ViaHost = true
	lax.Refuse(refuseGrantsWith(http.StatusNotImplemented))
	excess, err := open(t, lax.Settings).Probe(t.Context())
	want := []string{"read with no grant", "write with no grant", "list with no grant", "delete with no grant"}
	if err != nil || !slices.Equal(excess, want) || lax.Holds("") > 0 {
		t.Errorf("got %q, %v, and %d objects are left", excess, err, lax.Holds(""))
	}
}
