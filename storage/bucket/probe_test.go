package bucket_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"playpen/internal/s3test"
	"playpen/storage/bucket"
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
