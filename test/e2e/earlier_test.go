//go:build linux

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pkg/sftp"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

const (
	earlierDir    = "../earlier"
	fixtureOutput = "output"
)

var fixtureDisk = strings.Repeat("disk", 16<<10)

// fixtureFacts is what a recording chose at random.
type fixtureFacts struct{ Pinned, Finished, Queued, Invitation string }

// A fixture is a copy of what an earlier version left. Its exchange is of the run that is queued.
type fixture struct {
	*rig
	fixtureFacts
	laptop   *machine
	exchange []frame
}

func openFixture(t *testing.T, dir string) fixture {
	f := fixture{rig: newRig(t)}
	f.laptop = f.machine("laptop")
	check(t, os.CopyFS(string(f.home), os.DirFS(filepath.Join(dir, "host"))))
	check(t, os.CopyFS(string(f.laptop.home), os.DirFS(filepath.Join(dir, "runner"))))
	check(t, json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "facts.json")))(t), &f.fixtureFacts))
	for line := range bytes.Lines(must(os.ReadFile(filepath.Join(dir, "exchange.jsonl")))(t)) {
		f.exchange = append(f.exchange, frame{})
		check(t, json.Unmarshal(line, &f.exchange[len(f.exchange)-1]))
	}
	// The port that it was recorded on is not this test's.
	f.playpen("init", "--port", strconv.Itoa(f.port)).exits(0)
	f.write(f.laptop.home.ConfigFile(), fmt.Sprintf("host = %q\n", f.address())+f.read(f.laptop.home.ConfigFile()))
	return f
}

func eachFixture(t *testing.T, test func(*testing.T, fixture)) {
	t.Parallel()
	found := must(filepath.Glob(earlierDir + "/*/facts.json"))(t)
	if len(found) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, facts := range found {
		t.Run(filepath.Base(filepath.Dir(facts)), func(t *testing.T) { test(t, openFixture(t, filepath.Dir(facts))) })
	}
}

// replyTo returns the host's recorded answer to the runner's first call of that op.
func (f fixture) replyTo(op string) (reply frame, found bool) {
	if call := slices.IndexFunc(f.exchange, func(e frame) bool { return e.From == "runner" && e.op() == op }); call >= 0 {
		for _, e := range f.exchange[call:] {
			if e.op() == "reply" && e.Message["seq"] == f.exchange[call].Message["seq"] {
				return e, true
			}
		}
	}
	return reply, false
}

func TestEarlierFoldersOpen(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		if got := f.gc(); got.Content.Count != 0 || got.Kept.Count != 4 {
			t.Errorf("gc says %+v", got)
		}
		f.playpen("verify", f.Finished).exits(0)
		f.playpen("logs", f.Finished).exits(0).prints("word\n")
		if f.playpen("get", f.Finished, "got").exits(0); f.read("got/f") != "in data" {
			t.Error("the output differs")
		}
		f.playpen("wheels", "list", "set").exits(0).shows("app")
		f.playpen("containers", "list").exits(0).shows("box")
		f.playpen("machines", "--readers").exits(0).shows("reader")
		if token := must(wire.ParseToken(f.Invitation))(t); token.Name != "late" {
			t.Errorf("the invitation is for %q", token.Name)
		}

		f.serve()
		f.laptop.start()
		f.playpen("logs", "-f", f.Queued).exits(0).prints("out\n")
		f.playpen("reproduce", f.Finished).exits(0)
		f.sh("cat note ~/note", "--workspace", "w", "--resume").exits(0).prints("kept\nkept\n")
		f.laptop.do("run", f.Pinned).exits(0).prints("first\n")
		f.playpen("run", "--published", "hello.sh", "again").exits(0).prints("hello again\n")
		f.laptop.reimage("list").fails().says("may not read images")
		stick, _ := f.issue("laptop", true)
		if stick.reimage("restore", "--yes", "clean", "copy").exits(0); f.read("copy") != fixtureDisk {
			t.Error("the restored disk differs")
		}
		f.playpen("revoke", "laptop").exits(0)
		next, _ := f.issue("laptop", true)
		next.reimage("verify", "clean", "copy").exits(2).says("has no image")
	})
}

func TestEarlierRunnerIsUnderstood(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		f.serve()
		client := must(f.login("laptop", f.laptop.key()))(t)
		defer time.AfterFunc(waitLimit, func() { client.Close() }).Stop()
		host := must(openSubsystem(client, "playpen-control"))(t)
		var heard []frame
		for _, was := range f.exchange {
			if was.From == "runner" {
				check(t, was.writeTo(host))
				continue
			}
			same := func(e frame) bool { return e.op() == was.op() && e.Message["seq"] == was.Message["seq"] }
			for !slices.ContainsFunc(heard, same) {
				heard = append(heard, must(readFrame(host))(t))
			}
			is := heard[slices.IndexFunc(heard, same)]
			if stillSays(t, was.op(), was.Message, is.Message); is.Message["error"] != nil || !bytes.Equal(was.Data, is.Data) {
				t.Fatalf("the host says %v, and had said %v", is.Message, was.Message)
			}
			if body, _ := is.Message["body"].(map[string]any); body["grants"] != nil {
				f.upload(is.at("body", "grants", 0))
			}
		}
		f.playpen("verify", f.Queued).exits(0)
		got := f.show(f.Queued)
		if got.State != "succeeded" || got.Stdout != "out\n" || got.Stderr != "err\n" || len(got.Outputs) != 1 {
			t.Errorf("%+v", got)
		}
	})
}

func (f fixture) upload(grant map[string]any) {
	request := must(http.NewRequest("PUT", grant["url"].(string), strings.NewReader(fixtureOutput)))(f.t)
	check(f.t, json.Unmarshal(must(json.Marshal(grant["header"]))(f.t), &request.Header))
	transport := &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", f.port+1))
		},
	}
	response, err := transport.RoundTrip(request)
	check(f.t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		f.t.Fatalf("the bucket says %s", response.Status)
	}
}

// Fileread serves the queued run's files where the recorded host had them, and nothing else.
func (f fixture) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	if rotation, ok := strings.CutPrefix(path.Dir(r.Filepath), "/rotations/"); ok {
		var record struct{ Bundle storage.Ref }
		data, _ := os.ReadFile(filepath.Join(string(f.home), "share/rotations", rotation, "current"))
		if json.Unmarshal(data, &record) == nil {
			return f.home.Share().Blobs().Open(record.Bundle)
		}
	} else if path.Dir(r.Filepath) == "/jobs/"+f.Queued+"/sha256" {
		return os.Open(filepath.Join(string(f.home), "share/blobs", path.Base(r.Filepath)))
	}
	return nil, os.ErrNotExist
}

func TestEarlierHostIsUnderstood(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		var uploaded output
		bucket := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(&uploaded, r.Body)
		}))
		defer bucket.Close()
		welcome, _ := f.replyTo("hello")
		route := welcome.at("body", "bucket")
		route["port"], route["certificate"] = bucket.Listener.Addr().(*net.TCPAddr).
			Port, storage.RefOf(bucket.Certificate().Raw).Digest

		var said sync.Map
		f.laptop.start("--host", f.standIn(func(subsystem string, runner io.ReadWriteCloser) {
			if subsystem == "sftp" {
				_ = sftp.NewRequestServer(runner, sftp.Handlers{FileGet: f}).Serve()
				return
			}
			for is, err := readFrame(runner); err == nil; is, err = readFrame(runner) {
				said.LoadOrStore(is.op(), is.Message)
				if seq := is.Message["seq"]; seq != nil {
					answer := map[string]any{"op": "reply", "seq": seq,
						"error": map[string]any{"text": "this host does not know the message"}}
					if reply, ok := f.replyTo(is.op()); ok {
						answer = map[string]any{"op": "reply", "seq": seq, "body": reply.Message["body"]}
					}
					_ = frame{Message: answer}.writeTo(runner)
				}
				for _, e := range f.exchange {
					if is.op() == "hello" && e.From == "host" && e.op() != "reply" {
						_ = e.writeTo(runner)
					}
				}
			}
		})).runner.says("run " + f.Queued + ": succeeded")
		for _, was := range f.exchange {
			if is, _ := said.Load(was.op()); was.From == "runner" && was.Message["seq"] != nil {
				stillSays(t, was.op(), was.Message, is)
			}
		}
		if uploaded.String() != fixtureOutput {
			t.Errorf("it uploaded %q", &uploaded)
		}
	})
}
