//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestBelowTheFloorNewWorkIsRefusedAndRunningWorkFinishes(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop").start("--allow-unconfined")
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	run := r.sh("echo started; until [ -e '"+r.path("go")+"' ]; do sleep 0.1; done; echo kept >f", "--unconfined").
		shows("started")
	queued := r.sh("echo queued", "--on", "laptop", "--detach").line()
	serve.stop()
	usual := r.read(r.home.ConfigFile())
	r.init(`min_free = "100000T"`)
	r.serve()

	r.sh("cat data", "--file", r.write("data", "not copied")).exits(125).says("less than min_free", "playpen gc")
	if r.exists(r.blobOf("not copied")) {
		t.Error("the input was copied to a disk that is full")
	}
	m.do("run", "s.sh").exits(125).prints("").says("min_free")
	r.write(r.home.ConfigFile(), usual) // Now only playpen-serve knows.
	r.sh("echo no").exits(125).prints("").says("min_free")
	r.write("go", "")
	if run.exits(0); r.read("playpen-out/last/f") != "kept\n" {
		t.Error("the output is not whole")
	}
	r.playpen("logs", "-f", queued).exits(0).prints("queued\n")
}

func TestRunnersCacheIsBounded(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	r.write(m.home.ConfigFile(), `cache_size = "1M"`)
	cached := func(content string) string {
		return filepath.Join(string(m.home), "cache", filepath.Base(r.blobOf(content)))
	}
	used := func(path string, ago time.Duration) {
		check(t, os.Chtimes(path, time.Now().Add(-ago), time.Now().Add(-ago)))
	}
	abandoned, underWay := r.write(filepath.Join(string(m.home), "cache/.draft-A"),
		"x"), r.write(filepath.Join(string(m.home), "cache/.draft-B"), "x")
	used(abandoned, 2*time.Hour)
	m.start()
	a, b, c := strings.Repeat("a", 400<<10), strings.Repeat("b", 400<<10), strings.Repeat("c", 400<<10)
	send := func(content string) {
		r.sh("wc -c <data", "--file", r.write("data", content)).exits(0).prints("409600\n")
	}
	send(a)
	send(b)
	used(cached(a), time.Hour)
	used(cached(b), 2*time.Hour)
	send(c)
	eventually(t, "what was used longest ago is gone", func() bool { return !r.exists(cached(b)) })
	if !r.exists(cached(a)) || !r.exists(cached(c)) || r.exists(abandoned) || !r.exists(underWay) {
		t.Errorf("the cache holds %v", must(os.ReadDir(filepath.Dir(abandoned)))(t))
	}

	m.runner.stop()
	large := noise(1, 2<<20)
	r.playpen("publish", "--file", r.write("data", large), r.write("s.sh", "#!/bin/sh\nwc -c <data")).exits(0)
	if m.do("run", "s.sh").exits(0).prints("2097152\n"); r.exists(cached(large)) {
		t.Error("a run from the keyboard left the cache over its bound")
	}
}
