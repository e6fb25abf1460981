// Package s3test starts real S3 servers on loopback for tests, for which the programs garage,
// weed, minio and mc must be on $PATH, and a broken one for the faults that those cannot show.
package s3test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"playpen/storage/bucket"
)

// Kinds starts each kind of server, by name. The server is stopped when the test ends.
var Kinds = map[string]func(*testing.T) *Server{"Garage": Garage, "SeaweedFS": SeaweedFS, "MinIO": MinIO}

// A Server holds one empty bucket, with a key for the host and a weaker one for grants.
type Server struct {
	bucket.Settings
	// Limit, where the service has quotas, sets how many bytes the bucket may hold.
	Limit func(bytes int64)
	// KeepVersions, where the service can, has the bucket keep every version of an object from then on.
	KeepVersions func()

	t       *testing.T
	dir     string
	env     []string
	command []string
	process *exec.Cmd
}

func newServer(t *testing.T, scheme, address, region string) *Server {
	s := &Server{t: t, dir: t.TempDir()}
	s.Settings = bucket.Settings{Endpoint: scheme + "://" + address, Name: "playpen", Region: region}
	s.Key, s.GrantKey = newKey(), newKey()
	t.Cleanup(func() {
		if s.Stop(); t.Failed() {
			log := s.Log()
			t.Logf("%s:\n%s", s.command[0], log[max(0, len(log)-3000):])
		}
	})
	return s
}

// newKey returns one in the form that Garage demands.
func newKey() struct{ ID, Secret string } {
	var random [44]byte
	rand.Read(random[:])
	return struct{ ID, Secret string }{"GK" + hex.EncodeToString(random[:12]), hex.EncodeToString(random[12:])}
}

var portsTaken sync.Map

// freePort returns one above those of the other tests, and below those that the kernel hands out.
func freePort() string {
	for {
		port := fmt.Sprint(30002 + mathrand.N(2700))
		if _, taken := portsTaken.LoadOrStore(port, true); !taken {
			if l, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && l.Close() == nil {
				return port
			}
		}
	}
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) write(name, content string) string {
	s.check(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.check(os.WriteFile(s.path(name), []byte(content), 0o600))
	return s.path(name)
}

func (s *Server) program(words ...string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = s.dir, append([]string{"HOME=" + s.dir, "PATH=" + os.Getenv("PATH")}, s.env...)
	return cmd
}

func (s *Server) launch() {
	log, err := os.OpenFile(s.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	s.check(err)
	defer log.Close()
	cmd := s.program(s.command...)
	cmd.Stdout, cmd.Stderr = log, log
	s.check(cmd.Start())
	s.process = cmd
}

// Stop kills the server, and keeps its files.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Start starts a stopped server again, and returns once its bucket works.
func (s *Server) Start() {
	s.launch()
	s.awaitBucket()
}

// Log returns all that the server has printed.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.path("log"))
	return string(log)
}

// Holds counts the objects whose ID starts with prefix.
func (s *Server) Holds(prefix string) (n int) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.Authority)
	scheme, address, _ := strings.Cut(s.Endpoint, "://")
	client, err := minio.New(address, &minio.Options{
		Creds: credentials.NewStaticV4(s.Key.ID, s.Key.Secret, ""), Secure: scheme == "https",
		Region:    cmp.Or(s.Region, "us-east-1"),
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
	})
	s.check(err)
	listing := minio.ListObjectsOptions{Prefix: "runs/" + prefix, Recursive: true}
	for o := range client.ListObjectsIter(s.t.Context(), s.Name, listing) {
		s.check(o.Err)
		n++
	}
	return n
}

func (s *Server) awaitBucket() {
	b, err := bucket.NewService(s.Settings)
	s.check(err)
	s.until(func() error { return bucket.Check(context.Background(), b, 1) })
}

// admin runs a program until it succeeds, since the server may still be starting.
func (s *Server) admin(words ...string) (output string) {
	s.until(func() error {
		out, err := s.program(words...).Output()
		if exit, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Output does not wrap it.
			return fmt.Errorf("%q: %w\n%s%s", words, err, out, exit.Stderr)
		}
		s.check(err)
		output = string(out)
		return nil
	})
	return output
}

func (s *Server) until(try func() error) {
	for start := time.Now(); ; time.Sleep(200 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Since(start) > 2*time.Minute {
			s.t.Fatal(err)
		}
	}
}
