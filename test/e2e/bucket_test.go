//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"playpen/storage/bucket"
	"playpen/test/s3test"
)

// useBucket puts s in place of any [bucket] in the host's settings. The zero value means the embedded one.
func (r *rig) useBucket(s bucket.Settings) {
	config, _, _ := strings.Cut(r.read(r.home.ConfigFile()), "\n[bucket]")
	if s.Endpoint != "" {
		const profile = "[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n"
		keys := fmt.Sprintf(profile, "default", s.Key.ID, s.Key.Secret)
		if s.GrantKey.ID != "" {
			keys += fmt.Sprintf(profile, "grant", s.GrantKey.ID, s.GrantKey.Secret)
		}
		check(r.t, os.WriteFile(filepath.Join(string(r.home.Keys()), "bucket.credentials"), []byte(keys), 0o600))
		config += fmt.Sprintf("\n[bucket]\nendpoint = %q\nname = %q\nregion = %q\ncredentials_file = "+
			"\"keys/bucket.credentials\"\nvia_host = %t\n", s.Endpoint, s.Name, s.Region, s.ViaHost)
		if s.Authority != nil {
			config += fmt.Sprintf("ca_file = %q\n", r.path(r.write("ca.pem", string(s.Authority))))
		}
	}
	r.write(r.home.ConfigFile(), config)
}

// servedWith returns a running host whose machines upload straight to an outside bucket.
func servedWith(t *testing.T, s bucket.Settings) *rig {
	r := newRig(t)
	r.init()
	r.useBucket(s)
	r.serve().says("takes uploads from machines")
	return r
}

// opens checks that all of a run of outputScript can be had.
func (r *rig) opens(id string) {
	r.t.Helper()
	r.playpen("verify", id).exits(0)
	r.playpen("logs", id).exits(0).prints("out\n").says("err")
	dir := must(os.MkdirTemp(r.dir, "got"))(r.t)
	if r.playpen("get", id, dir).exits(0); r.read(filepath.Join(dir, "f")) != "kept\n" || r.show(id).State != "succeeded" {
		r.t.Errorf("%+v", r.show(id))
	}
}

const outputScript = "echo out; echo err >&2; echo kept > f"

func isGrant(r *http.Request) bool { return r.URL.Query().Has("X-Amz-Signature") }

// No real server can be told to fail just one step of a delivery.
func TestFailingBucketDelaysAndLosesNothing(t *testing.T) {
	t.Parallel()
	lax := s3test.NewLax(t)
	r := servedWith(t, lax.Settings)
	r.join("laptop").start()
	var first atomic.Value
	for said, refuses := range map[string]func(*http.Request) bool{
		"cannot deliver the results":   isGrant,
		"until they can be stored":     func(r *http.Request) bool { return r.Method == http.MethodGet },
		"check that the service is he": func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/receipt.json") },
	} {
		refuse := func(r *http.Request) (int, string) {
			if refuses(r) {
				return http.StatusInsufficientStorage, "no room"
			}
			return 0, ""
		}
		lax.Refuse(refuse)
		run := r.sh(outputScript).says(said, "no room")
		if state := r.show("last").State; state != "uploading" {
			t.Errorf("the run is %s", state)
		}
		lax.Refuse(nil)
		run.exits(0).prints("out\n")
		r.opens("last")

		lax.Refuse(refuse)
		run = r.sh("echo 1 > f").says(said)
		r.playpen("cancel", "last").exits(0)
		run.exits(125).says("could not deliver the outputs")
	}

	// The first grant, and any that is dated the same, has expired on arrival.
	lax.Refuse(func(r *http.Request) (int, string) {
		if date := r.URL.Query().Get("X-Amz-Date"); isGrant(r) && (first.CompareAndSwap(nil, date) || first.Load() == date) {
			return http.StatusForbidden, "Request has expired"
		}
		return 0, ""
	})
	if r.sh(outputScript).exits(0); first.Load() == nil {
		t.Error("no grant came")
	}
	r.opens("last")
}
