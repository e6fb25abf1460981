//go:build linux

package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// held is a script that waits, after "one", until the test lets it go on.
const held = `echo one; while ! test -e /tmp/go; do sleep 0.02; done; echo two; echo done > result`

// letGo releases the held script, and returns once it has written its result.
func (m *machine) letGo() {
	t := m.rig.t
	dirs := must(filepath.Glob(filepath.Join(string(m.home), "jobs", "*")))(t)
	if len(dirs) != 1 {
		t.Fatalf("the machine has the scratch folders %q", dirs)
	}
	m.rig.write(filepath.Join(dirs[0], "tmp", "go"), "")
	eventually(t, "the job has gone on", func() bool {
		_, result := os.Stat(filepath.Join(dirs[0], "work", "result"))
		_, scratch := os.Stat(dirs[0])
		return result == nil || scratch != nil
	})
}

func TestKilledRunnerLosesTheRunAndNeverRepeatsIt(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	n := aeon()
	run := r.sh("echo once; sleep " + n).shows("once\n")
	eventually(t, "the job sleeps", func() bool { return running(n) })
	m.runner.kill()
	eventually(t, "the job has died with its runner", func() bool { return !running(n) })
	m.start()
	run.exits(125).prints("once\n").says("restarted during the run")
	if got := r.show("last"); got.State != "lost" || got.Stdout != "once\n" {
		t.Errorf("%+v", got)
	}
	r.playpen("verify", "last").exits(0)
	r.sh("echo next").exits(0)
	if starts := strings.Count(m.runner.stderr.String(), ": started"); starts != 1 {
		t.Errorf("the new runner started %d runs", starts)
	}
	eventually(t, "the old scratch folder is gone", func() bool {
		return len(must(os.ReadDir(filepath.Join(string(m.home), "jobs")))(t)) == 0
	})
}

func TestStoppedRunnerDeliversWhatItHas(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	run := r.sh("echo half > part; echo up; sleep 300").shows("up\n")
	m.runner.stop()
	run.exits(125).says("was stopped during the run")
	if got := r.read("playpen-out/last/part"); got != "half\n" {
		t.Errorf("part holds %q", got)
	}
}

func TestCutConnectionLosesNothing(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	link := r.proxy()
	m := r.join("laptop").start("--host", link.address)
	run := r.sh(held).shows("one\n")
	link.cut()
	m.letGo()
	link.repair()
	run.exits(0).prints("one\ntwo\n")
	if got := r.read("playpen-out/last/result"); got != "done\n" {
		t.Errorf("result holds %q", got)
	}
	r.playpen("verify", "last").exits(0)
}

func TestJobOutlastsTheHost(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop").start()
	run := r.sh(held).shows("one\n")
	queued := r.sh("echo queued", "--detach").line()
	serve.kill()
	m.letGo()
	r.serve()
	run.exits(0).prints("one\ntwo\n")
	r.playpen("logs", "-f", queued).exits(0).prints("queued\n")
}

func TestLogThatTheHostSpoiledIsSentAgain(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop").start()
	run := r.sh(held).shows("one\n")
	serve.kill()
	r.write(filepath.Join(r.home.Spool(), r.show("last").ID+".stdout"), "\x00\x00\x00\x00") // As a power cut can leave it.
	m.letGo()
	r.serve()
	run.exits(0).prints("one\ntwo\n")
	r.playpen("logs", "last").prints("one\ntwo\n")
}

func TestSilentMachineLosesTheRunAndWhatComesLateIsKept(t *testing.T) {
	t.Parallel()
	r, _ := served(t, `lost_after = "3s"`)
	link := r.proxy()
	m := r.join("laptop").start("--host", link.address)
	run := r.sh(held).shows("one\n")
	link.cut()
	run.exits(125).prints("one\n").says("silent for 3s")
	r.playpen("verify", "last").exits(0)
	m.letGo()
	link.repair()
	eventually(t, "the outputs are attached", func() bool { return len(r.show("last").Outputs) == 1 })
	if got := r.show("last"); got.State != "lost" || got.Stdout != "one\ntwo\n" {
		t.Errorf("%+v", got)
	}
	r.playpen("verify", "last").exits(0)
}

func TestCancelReachesAMachineThatWasAway(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	link := r.proxy()
	r.join("laptop").start("--host", link.address)
	run := r.sh(held).shows("one\n")
	r.playpen("cancel", r.sh("echo never", "--detach").line()).exits(0).shows("is cancelled")
	link.cut()
	r.playpen("cancel", decode[[]report](r.playpen("runs", "--json"))[1].ID).fails().says("told to stop")
	link.repair()
	run.exits(130)
	if got := r.show("last"); got.State != "cancelled" || got.Machine != "" {
		t.Errorf("the queued run: %+v", got)
	}
}

func TestClosedPipeCancelsTheJob(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.start("sh", "-c", `"$0" run "$1" | head -n 1`, filepath.Join(bin, "playpen"),
		r.write("y.sh", "#!/bin/sh\nwhile echo y; do sleep 0.01; done")).prints("y\n")
	if got := r.show("last").State; got != "cancelled" {
		t.Errorf("the run is %s", got)
	}
}

func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return string(data)
}

func TestContentIsSentOnceOverOneConnection(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	link := r.proxy()
	m := r.join("laptop").start("--host", link.address)
	const size = 4 << 20
	data := noise(1, size)
	want := fmt.Sprintf("%x  a\n", sha256.Sum256([]byte(data)))
	flags := []string{"--file", r.write("a", data), "--file", "a:b"}
	for range 3 {
		r.sh("sha256sum a; echo spoiled > a", flags...).exits(0).prints(want)
	}
	if sent := link.down.Load(); sent < size || sent > size*11/10 || link.dials.Load() != 1 {
		t.Errorf("%d bytes went over %d connections", sent, link.dials.Load())
	}
	r.write(filepath.Join(string(m.home), "cache", want[:64]), noise(2, size))
	r.sh("sha256sum a", flags...).exits(0).prints(want)
}

func TestLargeAndManyOutputs(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	data := noise(3, 20<<20)
	r.sh("cat in in in in in in in > big; head -c 40000000 /dev/zero > zeros", "--file", r.write("in", data)).exits(0)
	if r.read("playpen-out/last/big") != strings.Repeat(data, 7) ||
		r.read("playpen-out/last/zeros") != strings.Repeat("\x00", 40_000_000) {
		t.Error("the large outputs differ")
	}
	got := decode[report](r.sh(`truncate -s 5G 0huge; for i in $(seq 10000 20001); do echo $i > $i; done`, "--json").
		exits(125))
	if len(got.Outputs) != 10_000 || len(got.Skipped) != 3 || r.read("playpen-out/last/19999") != "19999\n" {
		t.Fatalf("%d outputs, and skipped is %+v", len(got.Outputs), got.Skipped)
	}
	if !strings.Contains(got.Skipped[0].Reason, "4.0 GiB") || !strings.Contains(got.Skipped[1].Reason, "10000 outputs") {
		t.Errorf("skipped is %+v", got.Skipped)
	}
	r.playpen("verify", "last").exits(0)
}

func TestBudgetKeepsWhatFitsAndThenRefuses(t *testing.T) {
	t.Parallel()
	r, _ := served(t, `machine_budget = "1M"`)
	r.join("laptop").start()
	got := decode[report](r.sh("head -c 1048576 /dev/zero > a; echo > b", "--json").exits(125))
	if len(got.Outputs) != 1 || len(got.Skipped) != 1 || !strings.Contains(got.Skipped[0].Reason, "machine_budget") {
		t.Errorf("%+v", got)
	}
	r.sh("echo no").exits(125).prints("").says("raise machine_budget")
}

func TestMachinesShareTheQueue(t *testing.T) {
	t.Parallel()
	r, one := connected(t)
	r.join("Desk").start("--jobs", "2")
	first := r.sh(held, "--on", "laptop").shows("one\n")
	if busy, idle := r.stateOf("laptop"), r.stateOf("Desk"); busy != "busy" || idle != "idle" {
		t.Errorf("the machines are %s and %s", busy, idle)
	}
	behind := r.sh("true", "--on", "LAPTOP", "--wait", "0", "--json")
	r.sh(held, "--on", "desk").shows("one\n")
	if got := decode[report](r.sh("true", "--json").exits(0)); got.Machine != "Desk" {
		t.Errorf("it ran on %q", got.Machine)
	}
	r.playpen("publish", "--name", "beside", r.write("b.sh", "#!/bin/sh\necho \"$@\"")).exits(0)
	one.letGo()
	first.exits(0)
	if got := decode[report](behind.exits(0)); got.Machine != "laptop" {
		t.Errorf("it ran on %q", got.Machine)
	}
	again := r.sh(held, "--on", "laptop").shows("one\n")
	one.do("run", "beside", "--json", "b c").exits(0).prints("--json b c\n")
	one.do().fails().says("another playpen-runner is waiting")
	eventually(t, "the keyboard run's folder is gone", func() bool {
		return len(must(os.ReadDir(filepath.Join(string(one.home), "jobs")))(t)) == 1
	})
	one.letGo()
	again.exits(0)
}

func TestLocalNeedsNothingAndTakesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var runs []*process
	for i := range 4 {
		runs = append(runs, r.sh(fmt.Sprint("echo ", i), "--local"))
	}
	for i, run := range runs {
		run.exits(0).prints(fmt.Sprintln(i))
	}
	r.sh("echo no").exits(125).says("playpen-serve is not running")
	r.init()
	serve := r.serve()
	r.sh("echo yes", "--local").exits(0).prints("yes\n")
	r.sh("echo no", "--wait", "1").exits(125).prints("").says("no machine is connected")
	n := aeon()
	run := r.sh("echo up; sleep "+n, "--local").shows("up\n")
	serve.kill()
	run.exits(125).prints("up\n")
	eventually(t, "the job has died with the host", func() bool { return !running(n) })
}

func TestLostRunStillTakesUpItsSlot(t *testing.T) {
	t.Parallel()
	r, _ := served(t, `lost_after = "3s"`)
	link := r.proxy()
	m := r.join("laptop").start("--host", link.address)
	run := r.sh(held).shows("one\n")
	link.cut()
	run.exits(125)
	next := r.sh("echo next")
	link.repair()
	next.says("queued behind other runs")
	m.letGo()
	next.exits(0)
}

func TestRunThatOneMachineCannotStartGoesToAnother(t *testing.T) {
	t.Parallel()
	r, _ := served(t, `machine_budget = "1M"`)
	r.join("full").start()
	r.sh("head -c 1048576 /dev/zero > a").exits(0)
	r.join("good").start()
	for range 8 {
		if got := decode[report](r.sh("true", "--json").exits(0)); got.Machine != "good" {
			t.Fatalf("%+v", got)
		}
	}
}

func TestBlockedBucketIsNamedAndCanBeGivenUp(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	// The host's bucket does not listen on this address of loopback.
	r.join("laptop").start("--host", r.proxyOn("127.0.0.2").address)
	run := r.sh(uploadedOutput).says("cannot reach the bucket", "firewall")
	r.playpen("cancel", "last").exits(0)
	run.exits(125).says("could not deliver the outputs")
	r.sh("echo small > f").exits(0).says("1 file")
}

func TestKeyboardRunStopsAtAClosedPipe(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	r.playpen("publish", r.write("y.sh", "#!/bin/sh\nwhile echo y; do sleep 0.01; done")).exits(0)
	r.start("env", "PLAYPEN_RUNNER_HOME="+string(m.home), "sh", "-c", `"$0" run y.sh | head -n 1`,
		filepath.Join(bin, "playpen-runner")).prints("y\n")
	if got := r.show("last").State; got != "cancelled" {
		t.Errorf("the run is %s", got)
	}
}

func TestReportThatNobodyWillReadCancelsTheJob(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	reader, writer, err := os.Pipe()
	check(t, err)
	cmd := r.command("playpen", "run", "--json", r.write("s.sh", "#!/bin/sh\nsleep 300"))
	cmd.Stdout = writer
	run := start(t, cmd)
	eventually(t, "the job runs", func() bool { return r.stateOf("laptop") == "busy" })
	check(t, errors.Join(writer.Close(), reader.Close()))
	if run.fails(); r.show("last").State != "cancelled" {
		t.Errorf("%+v", r.show("last"))
	}
}

func TestOutputsNeverLandInTheHostsFolder(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.sh("mkdir -p host/keys; echo x > host/keys/planted; echo x > fine", "--out", ".").exits(125).
		says("the host's own folder")
	if _, err := os.Stat(filepath.Join(string(r.home.Keys()), "planted")); err == nil || r.read("fine") != "x\n" {
		t.Error("it was planted")
	}
}
