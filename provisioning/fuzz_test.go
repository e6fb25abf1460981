package provisioning

import (
	"encoding/base64"
	"strings"
	"testing"

	"playpen/storage"
)

func FuzzChunkIndex(f *testing.F) {
	digest := strings.Repeat("ab", 32)
	valid := `{"version":1,"size":2048,"sector_size":512,` +
		`"partitions":[{"number":1,"offset":512,"length":1536}],"ranges":[` +
		`{"kind":"table","offset":0,"length":512,"bytes":"` + base64.StdEncoding.EncodeToString(make([]byte, 512)) + `"},` +
		`{"kind":"data","offset":512,"length":512,"sha256":"` + digest + `","chunk":{"sha256":"` + digest + `","size":20}},` +
		`{"kind":"free","offset":1024,"length":1024}]}`
	f.Add(valid)
	f.Add(strings.Replace(valid, `"length":1024`, `"length":9223372036854775807`, 1))
	f.Add(`{"version":1,"size":0,"sector_size":512,"ranges":[]}`)
	f.Fuzz(func(t *testing.T, data string) {
		x, err := parseIndex([]byte(data), storage.Ref{})
		if err != nil {
			if data == valid {
				t.Fatal(err)
			}
			return
		}
		var at int64
		for _, e := range x.doc.Ranges {
			_, named := x.Chunk(e.Chunk.Digest)
			badChunk := e.Kind == kindData && (!named || e.Length > maxChunk || e.Chunk.Size > maxStored)
			if e.Offset != at || e.End() <= at || badChunk {
				t.Errorf("after byte %d comes %+v", at, e)
			}
			at = e.End()
		}
		if image := x.Image("name"); at != image.Size || image.Stored < 0 {
			t.Errorf("the ranges of %+v end at %d", image, at)
		}
	})
}
