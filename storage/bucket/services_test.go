//go:build integration

package bucket_test

import (
	"slices"
	"strings"
	"testing"

	"playpen/storage/bucket"
	"playpen/test/s3test"
)

func TestRealServicesConform(t *testing.T) {
	// What docs/reference/buckets.md says of a grant that is signed with the host's own key.
	withOneKey := map[string][]string{"MinIO": {"copy another object"}}
	for kind, start := range s3test.Kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			server := start(t)
			changed := func(change func(*bucket.Settings)) *bucket.Service {
				settings := server.Settings
				change(&settings)
				return open(t, settings)
			}
			bucket.Conforms(t, open(t, server.Settings))

			excess, err := changed(func(s *bucket.Settings) { s.GrantKey = s.Key }).Probe(t.Context())
			if err != nil || !slices.Equal(excess, withOneKey[kind]) {
				t.Errorf("with one key, a grant can %q: %v", excess, err)
			}

			mistakes := map[string]func(*bucket.Settings){
				"credentials_file":  func(s *bucket.Settings) { s.Key.Secret = strings.Repeat("0", 64) },
				"signs grants":      func(s *bucket.Settings) { s.GrantKey.Secret = strings.Repeat("0", 64) },
				"/nowhere answered": func(s *bucket.Settings) { s.Name = "nowhere" },
			}
			switch kind {
			case "Garage":
				mistakes["correct region"] = func(s *bucket.Settings) { s.Region = "" }
				mistakes["does not speak TLS"] = func(s *bucket.Settings) {
					s.Endpoint = strings.Replace(s.Endpoint, "http", "https", 1)
				}
			case "MinIO":
				mistakes["ca_file"] = func(s *bucket.Settings) { s.Authority = nil }
			}
			for want, mistake := range mistakes {
				_, err := changed(mistake).Probe(t.Context())
				if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), server.Key.Secret) {
					t.Errorf("want an error with %q, got %v", want, err)
				}
			}
		})
	}
}

func TestStoreDropsInBothPlacesOrSaysWhyNot(t *testing.T) {
	server := s3test.Garage(t)
	outside := open(t, server.Settings)
	store := bucket.Store{Dir: bucket.Dir(t.TempDir()), Outside: func() (*bucket.Service, error) { return outside, nil }}
	if store.Dir.Seal(t.Context(), "run", nil, []byte("near")) != nil ||
		outside.Seal(t.Context(), "run", nil, []byte("far")) != nil {
		t.Fatal("cannot seal")
	}
	server.Stop()
	if store.Drop("run") == nil {
		t.Error("a drop that did nothing succeeded")
	}
	server.Start()
	if err := store.Drop("run"); err != nil {
		t.Error(err)
	}
	if receipt, err := store.Receipt(t.Context(), "run", 100); err == nil {
		t.Errorf("%q is left", receipt)
	}
}

func TestProbeFindsAServiceThatLetsAnyoneIn(t *testing.T) {
	t.Parallel()
	server := s3test.OpenSeaweedFS(t)
	excess, err := open(t, server.Settings).Probe(t.Context())
	anyone := slices.DeleteFunc(slices.Clone(excess), func(what string) bool { return !bucket.NeedsNoGrant(what) })
	if err != nil || len(anyone) != 4 || server.Holds("") > 0 {
		t.Errorf("got %q, %v, and %d objects are left", excess, err, server.Holds(""))
	}
}

func TestServicesThatRefuseAHeader(t *testing.T) {
	t.Parallel()
	server := s3test.MinIO(t)
	for name, refusal := range map[string]s3test.Refusal{
		"two checksums": s3test.TwoChecksums,
		"If-None-Match": s3test.ConditionalPut,
	} {
		t.Run(name, func(t *testing.T) {
			bucket.Conforms(t, open(t, server.Behind(refusal)))
			for _, id := range []string{"piece", "late", "sealed", "b"} {
				if err := open(t, server.Settings).Drop(id); err != nil {
					t.Fatal(err)
				}
			}
		})
	}

	wrongKey := server.Behind(s3test.TwoChecksums)
	wrongKey.GrantKey.Secret = strings.Repeat("0", 64)
	if _, err := open(t, wrongKey).Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "check the key") {
		t.Errorf("with a wrong key: %v", err)
	}
	oneKey := server.Behind(s3test.TwoChecksums)
	oneKey.GrantKey = oneKey.Key
	refusesGrants(t, oneKey, "copy another object", "via_host")
	refusesGrants(t, server.Behind(s3test.ConditionalPut, s3test.SHA256Checksum), "Unsupported header", "any bytes",
		"via_host")

	server.KeepVersions()
	refusesGrants(t, server.Behind(s3test.ConditionalPut), "If-None-Match", "keeps every version", "via_host")
	if excess, err := open(t, server.Behind(s3test.TwoChecksums)).Probe(t.Context()); err != nil || len(excess) > 0 {
		t.Errorf("versions do no harm under If-None-Match, but got %q, %v", excess, err)
	}
}
