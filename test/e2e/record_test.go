//go:build linux && integration && fixtures

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"playpen/internal/host/ledger"
	"playpen/storage"
	"playpen/storage/share"
)

var fixtureName = flag.String("fixture", "", "the name to record this version under")

// TestRecordFixture is `make fixtures`. It makes what earlier_test.go expects.
func TestRecordFixture(t *testing.T) {
	check(t, share.CheckName(*fixtureName))
	dir := filepath.Join(earlierDir, *fixtureName)
	check(t, os.Mkdir(dir, 0o755)) // An earlier one is never replaced.
	t.Cleanup(func() {
		if t.Failed() {
			check(t, os.RemoveAll(dir))
		}
	})
	r, serve := served(t, `workspace_idle = "36500d"`)
	m := r.join("laptop")
	r.write(m.home.ConfigFile(), "version = 1\njobs = 1\nallow_unconfined = false\ncache_size = \"1GiB\"\n")
	m.start()
	facts := fixtureFacts{Pinned: r.playpen("publish", r.write("hello.sh", "#!/bin/sh\necho first")).line()}
	r.playpen("publish", r.write("hello.sh", "#!/bin/sh\necho hello $1")).exits(0)
	facts.Finished = decode[report](r.sh("cat - data >f; echo $WORD", "--json", "--env", "WORD=word", "--file",
		r.write("data", "data"), "--stdin", r.write("in", "in ")).exits(0)).ID
	r.sh("echo kept | tee note >~/note", "--workspace", "w").exits(0)
	m.do("run", "hello.sh", "typed").exits(0)
	r.captureImage("--for", "laptop", "clean", r.write("disk", fixtureDisk))
	r.addWheels("--name", "set", "--platform", foreign, r.wheel("app", "1.0")).exits(0)
	r.addEmptyContainer("box")
	r.start("playpen-reimage", "setup", "--driver", "manual", "laptop").exits(0)
	r.reader("reader")
	facts.Invitation = r.playpen("invite", "--token", "late").line()
	m.runner.stop()
	facts.Queued = r.sh("echo out; echo err >&2; printf "+fixtureOutput+" >f", "--detach").line()
	serve.stop()
	r.playpen("keys", "rotate").exits(0)
	r.gc()
	check(t, must(ledger.Open(r.home.Ledger()))(t).Close()) // Which leaves it in one file.
	for _, name := range []string{"attended.lock", "serve.sock"} {
		check(t, os.RemoveAll(filepath.Join(string(r.home), name)))
	}
	check(t, os.CopyFS(filepath.Join(dir, "host"), os.DirFS(string(r.home))))
	check(t, os.CopyFS(filepath.Join(dir, "runner"), os.DirFS(string(m.home))))
	check(t, os.WriteFile(filepath.Join(dir, "facts.json"), append(must(json.MarshalIndent(facts, "", "  "))(t), '\n'),
		0o644))

	r.serve()
	host := must(r.login("laptop", m.key()))(t)
	var mu sync.Mutex
	var exchange strings.Builder
	pass := func(from string, in io.Reader, out io.WriteCloser) {
		defer out.Close()
		for f, err := readFrame(in); err == nil; f, err = readFrame(in) {
			mu.Lock()
			if f.From = from; f.op() != "ping" {
				_ = json.NewEncoder(&exchange).Encode(f)
			}
			mu.Unlock()
			_ = f.writeTo(out)
		}
	}
	m.start("--host", r.standIn(func(subsystem string, runner io.ReadWriteCloser) {
		switch far, err := openSubsystem(host, subsystem); {
		case err != nil:
			t.Error(err)
		case subsystem == "sftp":
			go func() { _, _ = io.Copy(far, runner) }()
			_, _ = io.Copy(runner, far)
		default:
			go pass("runner", runner, far)
			pass("host", far, runner)
		}
	})).runner.says("run " + facts.Queued + ": succeeded")
	mu.Lock()
	defer mu.Unlock()
	check(t, os.WriteFile(filepath.Join(dir, "exchange.jsonl"), []byte(exchange.String()), 0o644))
}

// addEmptyContainer adds one that is small enough to commit, and can run nothing.
func (r *rig) addEmptyContainer(name string) {
	r.write("layer/etc/issue", "fixture\n")
	r.write("image/manifest.json", `[{"Config": "config.json", "Layers": ["layer.tar"]}]`)
	r.start("tar", "cf", "image/layer.tar", "-C", "layer", "etc").exits(0)
	r.write("image/config.json",
		fmt.Sprintf(`{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}`,
			runtime.GOARCH, storage.RefOf([]byte(r.read("image/layer.tar"))).Digest))
	r.start("tar", "cf", "image.tar", "-C", "image", "manifest.json", "config.json", "layer.tar").exits(0)
	r.playpen("containers", "add", name, "image.tar").exits(0)
}
