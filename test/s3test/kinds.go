package s3test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Garage has no right to put alone. Its key for grants can write and delete, but not read.
func Garage(t *testing.T) *Server {
	address := "127.0.0.1:" + freePort()
	s := newServer(t, "http", address, "garage")
	s.env = []string{"GARAGE_CONFIG_FILE=" + s.write("garage.toml", fmt.Sprintf(`
metadata_dir = "meta"
data_dir = "data"
db_engine = "sqlite"
replication_factor = 1
rpc_bind_addr = %q
rpc_public_addr = %[1]q
rpc_secret = %q
[s3_api]
s3_region = "garage"
api_bind_addr = %q
`, "127.0.0.1:"+freePort(), newKey().Secret, address))}
	s.command = []string{"garage", "server"}
	s.launch()
	node, _, _ := strings.Cut(s.admin("garage", "node", "id", "-q"), "@")
	s.admin("garage", "layout", "assign", "-z", "here", "-c", "1G", node)
	s.admin("garage", "layout", "apply", "--version", "1")
	s.admin("garage", "bucket", "create", s.Name)
	s.admin("garage", "key", "import", "--yes", s.Key.ID, s.Key.Secret)
	s.admin("garage", "key", "import", "--yes", s.GrantKey.ID, s.GrantKey.Secret)
	s.admin("garage", "bucket", "allow", "--read", "--write", "--key", s.Key.ID, s.Name)
	s.admin("garage", "bucket", "allow", "--write", "--key", s.GrantKey.ID, s.Name)
	s.Limit = func(bytes int64) { s.admin("garage", "bucket", "set-quotas", "--max-size", fmt.Sprint(bytes), s.Name) }
	s.awaitBucket()
	return s
}

// SeaweedFS has the identities that docs/reference/buckets.md gives, and one to make the bucket.
func SeaweedFS(t *testing.T) *Server { return seaweedFS(t, false) }

// OpenSeaweedFS also lets anyone read, write and list.
func OpenSeaweedFS(t *testing.T) *Server { return seaweedFS(t, true) }

func seaweedFS(t *testing.T, open bool) *Server {
	port := freePort()
	s := newServer(t, "http", "127.0.0.1:"+port, "")
	root := newKey()
	admin := fmt.Sprintf(`{"name": "root", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}`,
		root.ID, root.Secret)
	identities := strings.NewReplacer(
		"HOST_KEY", s.Key.ID, "HOST_SECRET", s.Key.Secret, "GRANT_KEY", s.GrantKey.ID, "GRANT_SECRET", s.GrantKey.Secret,
		`"identities": [`, `"identities": [`+admin+",",
	).Replace(s.documented("identities"))
	if open {
		identities = strings.Replace(identities, "[", `[{"name": "anonymous", "actions": ["Read", "Write", "List"]},`, 1)
	}
	s.command = []string{
		"weed", "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.port=" + port, "-s3.port.grpc=" + freePort(), "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
		"-s3.config=" + s.write("s3.json", identities),
	}
	for _, part := range []string{"master", "volume", "filer"} {
		s.command = append(s.command, "-"+part+".port="+freePort(), "-"+part+".port.grpc="+freePort())
	}
	s.launch()
	client, err := minio.New("127.0.0.1:"+port, &minio.Options{
		Creds: credentials.NewStaticV4(root.ID, root.Secret, ""), Region: "us-east-1", MaxRetries: 1,
	})
	s.check(err)
	s.until(func() error { return client.MakeBucket(t.Context(), s.Name, minio.MakeBucketOptions{}) })
	s.awaitBucket()
	return s
}

// MinIO speaks TLS under a certificate of its own, and has the policies that docs/reference/buckets.md gives.
func MinIO(t *testing.T) *Server {
	address := "127.0.0.1:" + freePort()
	s := newServer(t, "https", address, "")
	root := newKey()
	certificate, key := Certificate(t)
	s.Authority = certificate
	s.write("certs/public.crt", string(certificate))
	s.write("certs/private.key", string(key))
	s.write(".mc/certs/CAs/minio.crt", string(certificate))
	s.env = []string{
		"MINIO_ROOT_USER=" + root.ID, "MINIO_ROOT_PASSWORD=" + root.Secret,
		"MC_HOST_here=https://" + root.ID + ":" + root.Secret + "@" + address,
		"MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off", "MC_UPDATE=off", "MC_QUIET=true",
	}
	s.command = []string{"minio", "server", "--quiet", "--address", address, "--certs-dir", "certs", s.path("data")}
	s.launch()
	s.admin("mc", "mb", "here/"+s.Name)
	for name, key := range map[string]struct{ ID, Secret string }{"PlaypenHost": s.Key, "PlaypenGrant": s.GrantKey} {
		s.admin("mc", "admin", "policy", "create", "here", name, s.write(name, s.documented(name)))
		s.admin("mc", "admin", "user", "add", "here", key.ID, key.Secret)
		s.admin("mc", "admin", "policy", "attach", "here", name, "--user", key.ID)
	}
	s.KeepVersions = func() { s.admin("mc", "version", "enable", "here/"+s.Name) }
	s.awaitBucket()
	return s
}

// documented returns the block of JSON in docs/reference/buckets.md that holds word.
func (s *Server) documented(word string) string {
	page, err := os.ReadFile(filepath.Join("..", "..", "docs", "reference", "buckets.md"))
	s.check(err)
	for _, block := range regexp.MustCompile("(?s)```json\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], word) {
			return block[1]
		}
	}
	s.t.Fatalf("docs/reference/buckets.md has no JSON with %s", word)
	return ""
}
