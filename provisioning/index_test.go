package provisioning

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/signing"
	"playpen/storage"
)

func TestIndexRules(t *testing.T) {
	digest := strings.Repeat("ab", 32)
	valid := `{"version":1,"size":2048,"sector_size":512,` +
		`"partitions":[{"number":1,"offset":512,"length":1536}],"ranges":[` +
		`{"kind":"table","offset":0,"length":512,"bytes":` + string(must(json.Marshal(make([]byte, 512)))) + `},` +
		`{"kind":"data","offset":512,"length":512,"sha256":"` + digest + `","chunk":{"sha256":"` + digest + `","size":20}},` +
		`{"kind":"zero","offset":1024,"length":512},{"kind":"free","offset":1536,"length":512}]}`
	read := func(doc string) (*Index, error) {
		return ReadIndex(t.Context(), storage.Stream(strings.NewReader(doc)), storage.RefOf([]byte(doc)))
	}
	x := must(read(valid))
	if ref, ok := x.Chunk(must(storage.ParseDigest(digest))); !ok || ref.Size != 20 {
		t.Errorf("its chunk is %v, %v", ref, ok)
	}
	if _, ok := x.Chunk(x.ref.Digest); ok {
		t.Error("it names a chunk that it does not have")
	}
	for _, c := range [][3]string{
		{`"version":1`, `"version":2`, "upgrade"},
		{`"version":1`, `"version":1,"extra":1`, "unknown field"},
		{`"size":2048`, `"size":4096`, "do not cover"},
		{`"size":2048`, `"size":2000`, "range 3"},
		{`"sector_size":512`, `"sector_size":0`, "sector"},
		{`"sector_size":512`, `"sector_size":1024`, "range 1"},
		{`"offset":1024`, `"offset":512`, "range 2"},
		{`"ranges":[`, `"ranges":[null,`, "range 0"},
		{`"zero"`, `"other"`, "range 2"},
		{`"zero"`, `"data"`, "range 2"},
		{`"zero"`, `"table"`, "range 2"},
		{`"size":20}`, `"size":99999999}`, "range 1"},
		{`"length":1536`, `"length":1537`, "partitions"},
	} {
		_, err := read(strings.Replace(valid, c[0], c[1], 1))
		wantError(t, err, c[2])
	}
}

func TestOnlyWhatWasSignedIsFollowed(t *testing.T) {
	g := captured(t, fileOf(t, noise(1, mib)))
	path := filepath.Join(t.TempDir(), "new")

	_, err := Restore(t.Context(), signing.Verified[Image]{}, g, path, Options{})
	wantError(t, err, "not been verified")

	other := g.index.Image("test")
	other.Size *= 2
	_, err = Restore(t.Context(), signed(other), g, path, Options{})
	wantError(t, err, "disagrees")

	g.blobs[g.index.ref] = bytes.Replace(g.blobs[g.index.ref], []byte("data"), []byte("free"), 1)
	_, err = g.restore(path, Options{})
	wantError(t, err, "does not match its digest")

	if _, err := os.Stat(path); err == nil {
		t.Error("the target was created")
	}
}
