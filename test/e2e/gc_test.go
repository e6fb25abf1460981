//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"playpen/storage"
	"playpen/storage/share"
)

type collected struct {
	Runs, Content, Leftovers, Kept struct {
		Count int
		Bytes int64
	}
}

func (r *rig) gc(flags ...string) collected {
	r.t.Helper()
	return decode[collected](r.playpen(append([]string{"gc", "--json"}, flags...)...).exits(0))
}

func (r *rig) exists(name string) bool {
	_, err := os.Lstat(r.path(name))
	return err == nil
}

func (r *rig) blobOf(content string) string {
	return r.home.Share().Blobs().Path(storage.RefOf([]byte(content)).Digest)
}

func TestGCKeepsWhatIsNamedOrRanAndResultsUntilToldAnAge(t *testing.T) {
	t.Parallel()
	r, _ := served(t, `machine_budget = "1M"`)
	m := r.join("laptop").start()
	const first, withdrawn = "#!/bin/sh\necho first\n", "#!/bin/sh\necho withdrawn\n"
	old := r.playpen("publish", r.write("s.sh", first)).line()
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	r.playpen("publish", r.write("gone.sh", withdrawn)).exits(0)
	r.playpen("unpublish", "gone.sh").exits(0)
	r.captureImage("clean", r.noisyDisk("disk", 1<<20))
	ran := decode[report](r.sh("cat - data; head -c 1040000 /dev/zero >f", "--json", "--file", r.write("data", "data"),
		"--stdin", r.write("in", "stdin")).exits(0)).ID
	r.playpen("reproduce", ran).exits(1).says("skipped")
	r.sh("head -c 20000 /dev/zero", "--json").exits(0)
	r.sh("true").exits(125).says("machine_budget", "playpen gc --older-than")
	m.runner.stop()
	queued := r.sh("cat waiting", "--detach", "--file", r.write("waiting", "queued")).line()

	before := snapshot(t, string(r.home.Share()))
	planned := r.gc("--dry-run", "--older-than", "0")
	if planned.Runs.Count != 4 || planned.Kept.Count != 1 || !maps.Equal(before, snapshot(t, string(r.home.Share()))) {
		t.Errorf("a dry run changed the share, or says %+v", planned)
	}
	got := r.gc()
	if got.Runs.Count != 0 || got.Content.Count != 3 || r.exists(r.blobOf(withdrawn)) || !r.exists(r.blobOf("data")) ||
		!r.exists(r.blobOf("stdin")) {
		t.Errorf("with no age: %+v", got)
	}
	r.playpen("gc", "--older-than", "1h").exits(0).prints("nothing to remove\n")
	r.playpen("verify", ran).exits(0)
	r.playpen("gc", "--older-than", "soon").exits(2).says("not a length of time")
	r.playpen("gc", "--older-than", "30").exits(2).says("only 30s", "30d")
	r.playpen("gc", "--older-than", "6M").exits(2).says("only 6m", "30d")

	if got := r.gc("--older-than", "0"); got.Runs != planned.Runs || got.Content.Count != planned.Content.Count-3 {
		t.Errorf("it removed %+v, and had planned %+v", got, planned)
	}
	if r.exists(filepath.Join(r.home.Bucket(), "runs", ran)) || r.exists(r.blobOf("data")) || r.exists(r.blobOf("stdin")) {
		t.Error("the results or the inputs of a removed run are still there")
	}
	r.playpen("show", ran).exits(1).says("there is no run")
	check(t, os.RemoveAll(filepath.Join(string(m.home), "cache")))
	m.start() // With its budget back.
	r.playpen("logs", "-f", queued).exits(0).prints("queued")
	m.do("run", old).exits(0).prints("first\n")
	m.do("run", "s.sh").exits(0).prints("executed\n")
	r.start("playpen-reimage", "restore", "--yes", "clean", "copy").exits(0)
}

func TestGCSweepsWhatWasAbandonedAndNothingInUse(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	in := func(name string) string { return r.write(filepath.Join(string(r.home), name), "x") }
	r.sh("echo >f", "--out", "gone").exits(0)
	r.sh("echo >f", "--out", "here").exits(0)
	check(t, os.RemoveAll(r.path("gone")))
	r.sh("echo so far; sleep 600").shows("so far")
	stale := []string{
		in("share/blobs/.draft-A"), in("share/scripts/half/" + strings.Repeat("a", 64)), in("build-1/disk"),
		in("spool/0123456789abcdef.stdout"), in(".draft-B"), in("bucket/runs/x/.draft-C"),
	}
	kept := []string{in("build-2/disk"), in("bucket/runs/y/mine"), in("notes.txt"), in("build-notes/mine"),
		in("share/blobs/notes.txt"), in("local-runner/workspaces/w/.draft-D")}
	for _, path := range append(kept, stale...) {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-2*time.Hour)))
	}
	kept = append(kept, in("bucket/runs/x/.draft-E"))
	defer must(storage.TryLock(filepath.Dir(kept[0])))(t).Close()
	if got := r.gc(); got.Leftovers.Count != len(stale)+1 || len(must(os.ReadDir(r.home.Landed()))(t)) != 1 {
		t.Errorf("%+v", got)
	}
	for i, path := range append(kept, stale...) {
		if r.exists(path) != (i < len(kept)) {
			t.Errorf("%s: is there: %t", path, r.exists(path))
		}
	}
	if len(must(os.ReadDir(r.home.Spool()))(t)) != 1 {
		t.Error("the log of a running job is gone")
	}
	r.sh("echo new >f", "--out", "here", "--local").exits(0)
}

func TestGCRemovesNoContentWhenItCannotTellWhatIsNeeded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.publishSample()
	unused := r.write(r.blobOf("unused"), "unused")
	index := r.home.Share().Blobs().
		Path(must(r.home.Share().Lookup(share.Scripts, share.Name{Base: "sample"}))(t).Index.Digest)
	r.write(index, "damaged")
	r.playpen("gc").exits(1).says("no content was removed", "scripts/sample")
	r.publishSample()
	newer := r.write(filepath.Join(string(r.home.Share()), "models/big/current"), "{}")
	r.playpen("gc").exits(1).says("upgrade Playpen")
	if check(t, os.Remove(newer)); !r.exists(unused) {
		t.Error("content was removed")
	}
}

// Each command is stopped at a moment when nothing else refers to what it needs.
func TestGCWaitsForThoseWhoBuildOnTheShare(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write(r.blobOf(honest), honest)
	r.write("s.sh", honest)
	check(t, syscall.Mkfifo(r.path("pipe"), 0o600))
	for _, words := range []string{
		"playpen publish --file pipe s.sh", "playpen run --file pipe s.sh", "playpen containers add c pipe",
		"playpen-reimage capture piped pipe",
	} {
		writer := r.start(strings.Fields(words)[0], strings.Fields(words)[1:]...)
		var pipe *os.File
		eventually(t, words+" reads", func() bool {
			pipe, _ = os.OpenFile(r.path("pipe"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
			return pipe != nil
		})
		gc := r.playpen("gc").says("waiting for a command")
		r.sh("true").exits(0) // A gc that waits holds up no one.
		pipe.Close()
		writer.wait()
		gc.exits(0)
		r.playpen("run", "--published", "s.sh").exits(0) // It was named only after gc began.
	}

	r.captureImage("clean", r.noisyDisk("disk", 1<<20))
	cmd := r.command("playpen-reimage", "restore", "clean", r.noisyDisk("copy", 1<<20))
	answer := must(cmd.StdinPipe())(t)
	restore := start(t, cmd).says("Go on?")
	r.start("playpen-reimage", "remove", "clean").exits(0)
	gc := r.playpen("gc").says("waiting for a command")
	fmt.Fprintln(answer, "y")
	if restore.exits(0); r.read("copy") != r.read("disk") {
		t.Error("the restored disk differs")
	}
	gc.exits(0).shows("freed 1.0 MiB")
}

func TestGCLeavesARunThatIsYetToLand(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	run := r.sh("echo out >f")
	eventually(t, "it is queued", func() bool { return r.playpen("show", "last").wait() == 0 })
	run.signal(syscall.SIGSTOP)
	defer run.signal(syscall.SIGCONT)
	r.join("laptop").start()
	r.playpen("logs", "-f", "last").exits(0)
	early := r.gc("--older-than", "0")
	run.signal(syscall.SIGCONT)
	if run.exits(0); early.Runs.Count != 0 || r.read("playpen-out/last/f") != "out\n" ||
		r.gc("--older-than", "0").Runs.Count != 1 {
		t.Errorf("%+v", early)
	}
}

func TestGCLeavesALostRunThatMayStillDeliver(t *testing.T) {
	t.Parallel()
	r, _ := served(t, `lost_after = "3s"`)
	link := r.proxy()
	m := r.join("laptop").start("--host", link.address)
	run := r.sh("echo started; sleep 600").shows("started")
	link.cut()
	run.exits(125)
	link.repair()
	eventually(t, "it is back", func() bool { return r.stateOf("laptop") == "busy" })
	if got := r.gc("--older-than", "0"); got.Runs.Count != 0 {
		t.Errorf("while its machine has it: %+v", got)
	}
	m.runner.kill()
	eventually(t, "it is removed", func() bool { return r.gc("--older-than", "0").Runs.Count == 1 })
}

// The same content is added again and again, so that writers find blobs that are garbage.
func TestGCBesidePublishingRunningAndRestoring(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	r.write(m.home.ConfigFile(), "cache_size = 0\njobs = 2\n")
	m.start()
	for i := range 40 {
		r.write(fmt.Sprint("job/data", i), noise(byte(i), 2000))
	}
	r.write("job/main.sh", "#!/bin/sh\ncat data* | wc -c | tee count\n")
	r.noisyDisk("disk", 1<<20)
	var working sync.WaitGroup
	var done atomic.Bool
	repeat := func(work func()) {
		working.Go(func() {
			for range 8 {
				work()
			}
		})
	}
	repeat(func() { r.playpen("run", "job").exits(0).prints("80000\n") })
	repeat(func() {
		r.playpen("publish", "job").exits(0)
		m.do("fetch", "job", "fetched").exits(0)
		r.playpen("unpublish", "job").exits(0)
		check(t, os.RemoveAll(r.path("fetched")))
	})
	stick, _ := r.issue("desk", true)
	repeat(func() {
		r.captureImage("--for", "desk", "clean", "disk")
		stick.reimage("restore", "--yes", "clean", r.noisyDisk("copy", 1<<20)).exits(0)
		if r.read("copy") != r.read("disk") {
			t.Error("the restored disk differs")
		}
		r.start("playpen-reimage", "remove", "clean").exits(0)
	})
	go func() {
		working.Wait()
		done.Store(true)
	}()
	defer working.Wait()
	for !done.Load() {
		r.gc("--older-than", "0")
	}
	r.gc("--older-than", "0")
	if left := must(os.ReadDir(string(r.home.Share().Blobs())))(t); len(left) > 0 {
		t.Errorf("%d blobs are left", len(left))
	}
}
