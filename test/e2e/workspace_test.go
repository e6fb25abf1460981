//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (m *machine) workspaces() int {
	entries, _ := os.ReadDir(filepath.Join(string(m.home), "workspaces"))
	return len(entries)
}

func TestWorkspaceKeepsFilesAndReturnsOnlyChanges(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop").start()
	in := func(script string) report {
		return decode[report](r.sh(script, "--workspace", "chat", "--json").exits(0))
	}
	n := aeon()
	got := in("echo 1 > p.png; echo 1 > q; echo kept > ~/package; echo > /tmp/t; sleep " + n + " &")
	if !slices.Equal(got.paths(), []string{"p.png", "q"}) || running(n) {
		t.Errorf("%+v", got)
	}
	if got := in("cat p.png ~/package; ls /tmp"); len(got.Outputs) != 0 || got.Stdout != "1\nkept\n" {
		t.Errorf("%+v", got)
	}
	serve.stop()
	m.runner.stop()
	r.serve()
	m.start()
	r.join("desk").start()
	for range 3 {
		if got := in("echo $$ > q"); !slices.Equal(got.paths(), []string{"q"}) || got.Machine != "laptop" {
			t.Errorf("%+v", got)
		}
	}
	r.sh("test ! -e p.png", "--on", "laptop").exits(0)
	r.sh("test ! -e p.png", "--on", "laptop", "--workspace", "other").exits(0)
	r.sh("true", "--on", "desk", "--workspace", "CHAT").exits(125).says("is on laptop")
	table := r.playpen("workspaces").line()
	if !strings.Contains(strings.Join(strings.Fields(table), " "), "chat laptop 5") {
		t.Errorf("the table is\n%s", table)
	}

	r.playpen("workspaces", "remove", "chat").exits(0)
	eventually(t, "its files are gone", func() bool { return m.workspaces() == 1 })
	in("test ! -e p.png")
	r.playpen("workspaces", "remove", "nope").fails().says("no workspace named")
}

func TestWorkspaceRunsOneJobAtATime(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop").start("--jobs", "3")
	first := r.sh("echo up; sleep 300", "--workspace", "w").shows("up")
	second := r.sh("echo second", "--workspace", "w", "--detach").line()
	r.sh("true").exits(0)
	if got := r.show(second).State; got != "queued" {
		t.Errorf("the second run is %s", got)
	}
	r.playpen("workspaces", "remove", "w").exits(0)
	first.exits(130)
	if got := r.show(second); got.State != "refused" || got.Error != "the workspace w was removed" {
		t.Errorf("%+v", got)
	}
	eventually(t, "its files are gone", func() bool { return m.workspaces() == 0 })
}

func TestInputsFollowNoLinkThatAJobLeft(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write("outside/f", "mine")
	r.sh(`ln -s "$OUT" dir; ln -s "$OUT/f" file; mkdir -p was-dir full/x closed; chmod 0 closed was-dir`, "--workspace",
		"w", "--env", "OUT="+r.path("outside")).exits(0)
	in := r.write("in", "x")
	r.sh("cat dir/f file was-dir closed/f", "--workspace", "w", "--file", in+":dir/f", "--file", in+":file", "--file",
		in+":was-dir", "--file", in+":closed/f").exits(0).prints("xxxx")
	if r.read("outside/f") != "mine" {
		t.Error("a file outside the workspace was replaced")
	}
	r.sh("true", "--workspace", "w", "--file", in+":full").exits(125).says("full is a folder there")
	r.sh("test -d full/x", "--workspace", "w", "--resume").exits(0)
	r.sh("true", "--workspace", "other", "--resume").exits(125).says("was removed, or has never been used")
}

func TestDestroyedWorkspaceIsNeverSilentlyEmpty(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	r.sh("true", "--workspace", "w").exits(0)
	check(t, os.RemoveAll(filepath.Join(string(m.home), "workspaces")))
	for range 2 {
		r.sh("echo ran", "--workspace", "w").exits(125).prints("").
			says("laptop was restored or wiped", "playpen workspaces remove w")
	}

	r, _ = served(t, `workspace_idle = "2s"`)
	m = r.join("laptop").start()
	r.sh("sleep 2.5; touch f", "--workspace", "w").exits(0)
	eventually(t, "it has expired", func() bool { return m.workspaces() == 0 })
	r.sh("echo ran", "--workspace", "w").exits(125).prints("").says("expired after 2s idle")
}

func TestLocalWorkspace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("echo 1 > f", "--local", "--workspace", "w").exits(0)
	stopOnDemand(t, r.home)
	r.sh("cat f", "--local", "--workspace", "w").exits(0).prints("1\n")
	stopOnDemand(t, r.home)
	r.playpen("workspaces", "remove", "w").exits(0)
	r.sh("test ! -e f", "--local", "--workspace", "w").exits(0)
}

func TestUnconfinedNeedsTheRunnersConsent(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	outside := []string{"--unconfined", "--env", "F=" + r.path("touched")}
	r.sh(`touch "$F"`, append(outside, "--on", "laptop")...).exits(125).says("--allow-unconfined")
	r.sh(`touch "$F"`, append(outside, "--wait", "0")...).exits(125).says("--allow-unconfined")
	r.sh(`touch "$F"`, append(outside, "--local")...).exits(125).says("do not go together")
	r.sh(`touch "$F"`, append(outside, "--on", "local")...).exits(125).says("nothing runs unconfined on this computer")
	if _, err := os.Stat(r.path("touched")); err == nil {
		t.Fatal("a job ran unconfined")
	}

	r.join("desk").start("--allow-unconfined")
	n := aeon()
	r.sh(`echo yes > "$F"; echo 1 > out; env | grep -c hunter; (setsid sleep `+n+` &); exit 3`, outside...).exits(3).
		prints("0\n")
	if r.read("touched") != "yes\n" || r.read("playpen-out/last/out") != "1\n" || running(n) {
		t.Error("the job was confined, lost its output, or left a process")
	}
	r.playpen("verify", "last", "--json").exits(0).shows(`"unconfined": true`)
	if r.sh("(setsid sleep "+n+" &); sleep "+n, "--unconfined", "--on", "desk", "--timeout", "1").exits(124); running(n) {
		t.Error("a process outlived the timeout")
	}
	r.sh(`test ! -e "$F"`, "--on", "desk", "--env", "F="+r.path("touched")).exits(0)
}
