//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
)

// shellIn starts `playpen exec` with those flags on a shell script in the workspace w.
func (r *rig) shellIn(script string, flags ...string) *process {
	r.t.Helper()
	return r.playpen(append(append([]string{"exec"}, flags...), "w", "sh", "-c", script)...)
}

// leaveSleeper leaves a process in the workspace w, and returns the marker by which running finds it.
func (r *rig) leaveSleeper() (marker string) {
	r.t.Helper()
	marker = aeon()
	r.shellIn("sleep " + marker + " &").exits(0)
	eventually(r.t, "it sleeps", func() bool { return running(marker) })
	return marker
}

func (r *rig) awaitDeath(marker string) {
	r.t.Helper()
	eventually(r.t, "the process is dead", func() bool { return !running(marker) })
}

// wantTold runs a script in the workspace w, and checks its output and whether it is told of a loss.
func (r *rig) wantTold(restarted bool, script, stdout string) {
	r.t.Helper()
	got := decode[struct {
		Restarted bool
		Stdout    string
	}](r.shellIn(script, "--json").exits(0))
	if got.Restarted != restarted || got.Stdout != stdout {
		r.t.Fatalf("%s gave %+v", script, got)
	}
}

// liveNames returns the workspaces that `playpen workspaces` lists as live.
func (r *rig) liveNames() string {
	r.t.Helper()
	var names []string
	for _, w := range decode[[]struct {
		Name string
		Live bool
	}](r.playpen("workspaces", "--json").exits(0)) {
		if w.Live {
			names = append(names, w.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestLiveWorkspaceFromStartToRemoval(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	r.shellIn("true").exits(125).says(`no workspace named "w"`, "playpen start")
	r.playpen("stop", "w").fails().says("no workspace named")
	atOnce := []*process{r.playpen("start", "--env", "A=1", "w"), r.playpen("start", "--env", "A=1", "w")}
	for _, p := range atOnce {
		p.exits(0).says("live on laptop")
	}
	sleeper := r.leaveSleeper()
	r.shellIn("echo work > f; echo home > ~/f; echo tmp > /tmp/f").exits(0)
	r.playpen("start", "--env", "A=1", "w").exits(0)
	r.playpen("start", "w").fails().says("another policy (env)", "playpen stop w")
	if r.wantTold(false, "cat /tmp/f; echo $A", "tmp\n1\n"); !running(sleeper) || r.liveNames() != "w" {
		t.Fatal("starting it again has changed it")
	}

	command := r.shellIn("echo up; sleep 300").shows("up")
	if r.playpen("stop", "w").exits(0); running(sleeper) || r.liveNames() != "" {
		t.Fatal("it is not stopped")
	}
	command.exits(130).says("the workspace was stopped")
	r.playpen("stop", "w").exits(0)
	r.shellIn("true").exits(125).says("not live", "playpen start w")
	r.sh("cat f", "--workspace", "w").exits(0).prints("work\n")

	r.playpen("start", "w").exits(0)
	r.wantTold(false, "cat f ~/f; ls /tmp; echo $A", "work\nhome\n\n")
	sleeper = r.leaveSleeper()
	r.playpen("workspaces", "remove", "w").exits(0)
	r.awaitDeath(sleeper)
	eventually(t, "its files are gone", func() bool { return m.workspaces() == 0 })
}

func TestStartThatFailsOrIsInterruptedCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	r.playpen("start", "--on", "laptop", "--unconfined", "w").fails().says("--allow-unconfined")
	r.shellIn("true").exits(125).says("playpen start")
	m.runner.stop()
	waiting := r.playpen("start", "--on", "laptop", "--memory", "1G", "w").says("for laptop to connect")
	waiting.signal(syscall.SIGINT)
	waiting.exits(130)
	m.start()
	r.playpen("start", "w").exits(0)
	r.wantTold(false, "echo yes", "yes\n")
}

func TestStopHoldsWithTheServerDownOrTheMachineAway(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	link := r.proxy()
	r.join("laptop").start("--host", link.address)
	r.playpen("start", "w").exits(0)
	sleeper := r.leaveSleeper()
	serve.stop()
	r.playpen("stop", "w").fails().says("laptop has not confirmed it")
	r.serve()
	r.awaitDeath(sleeper)

	r.playpen("start", "w").exits(0)
	sleeper = r.leaveSleeper()
	link.cut()
	eventually(t, "the machine is away", func() bool { return r.stateOf("laptop") == "offline" })
	r.playpen("stop", "w").fails().says("laptop has not confirmed it")
	again := r.playpen("start", "--on", "laptop", "--env", "A=2", "w").says("for laptop to connect")
	link.repair()
	if again.exits(0); running(sleeper) {
		t.Error("a process of the earlier start is left")
	}
	r.wantTold(false, "echo $A", "2\n")
}

func TestIdleLiveWorkspaceExpiresWithItsProcesses(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	r.join("laptop").start()
	r.playpen("start", "w").exits(0)
	sleeper := r.leaveSleeper()
	serve.stop()
	r.init(`workspace_idle = "1s"`)
	r.serve()
	r.awaitDeath(sleeper)
	r.shellIn("true").exits(125).says("expired after 1s idle")
}

func TestNoCommandWidensThePolicy(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	r.join("laptop").start("--allow-unconfined")
	policy := []string{"--memory", "256M", "--allow", "a.invalid"}
	r.playpen(append(append([]string{"start"}, policy...), "w")...).exits(0)
	r.sh("echo ran", append(policy, "--workspace", "w")...).exits(0).prints("ran\n")
	for _, flags := range [][]string{
		{"--memory", "1G"}, {"--cpus", "1"}, {"--pids", "999"}, {"--disk", "1G"}, {"--allow", "b.invalid"},
		{"--net", "internet"}, {"--net", "none"}, {"--unconfined"},
	} {
		r.sh("echo ran", append(flags, "--workspace", "w")...).exits(125).prints("").says("another policy")
		r.playpen(append(append([]string{"shell"}, flags...), "w")...).fails().says("another policy")
	}

	// The host now claims another policy than the one that was signed.
	lie := func(change func(*job.LivePolicy)) {
		serve.stop()
		l := must(ledger.Open(r.home.Ledger()))(t)
		w := must(l.Workspaces())(t)[0]
		change(&w.Live.Policy)
		check(t, l.Save(w))
		check(t, l.Close())
		serve = r.serve()
	}
	lie(func(p *job.LivePolicy) { p.Network = job.Network{} })
	r.sh("echo ran", "--workspace", "w", "--net", "none").exits(125).prints("").says("laptop refused", "another policy")
	lie(func(p *job.LivePolicy) { p.Memory = 1 << 30 })
	r.playpen("start", "--memory", "1G", "w").fails().says("laptop refused", "another policy (allow, memory)")
	lie(func(p *job.LivePolicy) { p.Unconfined = true })
	r.shellIn("echo ran").exits(125).prints("").says("laptop refused", "not both unconfined")
}

func TestCutLinkOrRestartedHostLosesNothing(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	link := r.proxy()
	r.join("laptop").start("--host", link.address)
	r.playpen("start", "w").exits(0)
	sleeper := r.leaveSleeper()
	command := r.shellIn("echo once >> count; " + held).shows("one\n")
	detached := r.shellIn(held, "--detach").line()
	forward := r.playpen("forward", "w", "0:8000").shows("127.0.0.1:")
	link.cut()
	command.says("out of reach")
	link.repair()
	forward.fails().says("cut")

	serve.kill()
	r.playpen("keys", "rotate").exits(0)
	r.serve()
	r.wantTold(false, "touch /tmp/go; cat count", "once\n")
	command.exits(0).prints("one\ntwo\n")
	if r.playpen("logs", "-f", detached).exits(0).prints("one\ntwo\n"); !running(sleeper) {
		t.Error("the process is gone")
	}
}

func TestRestartedRunnerKeepsFilesAndPolicyAndSaysSo(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	r.playpen("start", "--env", "A=1", "w").exits(0)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		sleeper := r.leaveSleeper()
		command := r.shellIn("echo ran > f; echo kept > /tmp/f; echo up; sleep 300").shows("up")
		m.runner.signal(signal)
		m.runner.wait()
		r.awaitDeath(sleeper)
		m.start()
		command.exits(125).says("it was not run again")
		r.playpen("cp", "w:f", "-").exits(0).prints("ran\n").says("the runner was restarted")
		r.wantTold(true, "cat f /tmp/f; echo $A", "ran\nkept\n1\n")
		r.wantTold(false, "true", "")
	}

	m.runner.stop()
	check(t, os.RemoveAll(filepath.Join(string(m.home), "workspaces")))
	m.start()
	r.shellIn("echo ran").exits(125).prints("").says("restored or wiped")
}

func TestLiveWorkspaceKeepsTheLocalServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.playpen("start", "--local", "w").exits(0)
	t.Cleanup(func() { r.playpen("stop", "w").wait() })
	sleeper := r.leaveSleeper()
	check(t, socket.Client(r.home.Socket()).StepAside(t.Context()))
	r.start("playpen-serve").fails().says("keeps live workspaces (w)", "playpen stop")
	r.playpen("keys", "rotate").fails().says("keeps live workspaces (w)", "playpen stop")
	r.gc("--older-than", "0")
	if r.wantTold(false, "echo kept > f", ""); !running(sleeper) {
		t.Fatal("the process is gone")
	}
	r.playpen("stop", "w").exits(0)

	// A real server keeps them too, but they end with it.
	serve := r.serve()
	r.playpen("start", "--local", "w").exits(0)
	sleeper = r.leaveSleeper()
	serve.kill()
	r.awaitDeath(sleeper)
	r.wantTold(true, "cat f", "kept\n")
}

func TestCommandsRunSideBySideWithOneJobSlot(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop").start("--jobs", "1")
	r.playpen("start", "w").exits(0)
	first := r.shellIn(held).shows("one\n")
	r.sh("echo up; sleep 300").shows("up")
	r.shellIn("touch /tmp/go").exits(0)
	first.exits(0).prints("one\ntwo\n")
}

func TestSeventeenthLiveWorkspaceIsRefused(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	for i := range 16 {
		r.playpen("start", fmt.Sprint("w", i)).exits(0)
	}
	r.playpen("start", "w").fails().says("limit of 16 live workspaces", "playpen stop", "live_workspaces")
	m.runner.stop()
	r.write(m.home.ConfigFile(), "live_workspaces = 0\n")
	m.do().fails().says("live_workspaces")
	r.write(m.home.ConfigFile(), "live_workspaces = 17\n")
	m.start()
	r.playpen("start", "w").exits(0)
	r.playpen("start", "more").fails().says("limit of 17")
	r.playpen("stop", "w0").exits(0)
	r.playpen("start", "more").exits(0)

	// The runner keeps to a lower limit by itself, though the host has more on its list.
	m.runner.stop()
	r.write(m.home.ConfigFile(), "live_workspaces = 1\n")
	m.start()
	r.shellIn("true").exits(0)
	r.playpen("exec", "more", "true").exits(125).says("laptop refused", "limit of 1 live")
}

func TestRevokingAMachineEndsItsLiveWorkspaces(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	r.join("laptop").start()
	r.playpen("start", "w").exits(0)
	sleeper := r.leaveSleeper()
	serve.stop() // So the machine is never told, and only finds its key refused.
	r.playpen("revoke", "--yes", "laptop").exits(0)
	r.serve()
	r.awaitDeath(sleeper)
	r.shellIn("true").exits(125).says("laptop was revoked")
}

func TestForcedResetEndsALiveWorkspace(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable("--when", "dirty").boot()
	r.playpen("start", "--unconfined", "w").exits(0)
	sleeper := r.leaveSleeper()
	command := r.shellIn("echo up; sleep 300").shows("up")
	forward := r.playpen("forward", "w", "0:8000").shows("127.0.0.1:")
	r.start("playpen-reimage", "setup", "--new-baseline", "box").fails().says("unconfined")
	r.start("playpen-reimage", "reset", "box").fails().says("--force")
	reset := r.start("playpen-reimage", "reset", "--force", "box")
	command.exits(130)
	forward.fails().says("cancelled")
	m.called()
	r.awaitDeath(sleeper)
	m.wipe()
	reset.exits(0)
	r.shellIn("true").exits(125).says("box was reset")
}

func TestLiveRunsHaveReceiptsLikeAnyOther(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.playpen("start", "w").exits(0)
	r.playpen("cp", r.write("in", "data"), "w:in").exits(0)
	exec := decode[report](r.shellIn("cp in out; echo said", "--collect", "out", "--json").exits(0)).ID
	get := decode[report](r.playpen("cp", "--json", "w:out", "copy").exits(0)).ID
	r.sh("true", "--workspace", "w").exits(0)
	forward := r.playpen("forward", "w", "0:8000").shows("127.0.0.1:")
	forward.signal(syscall.SIGINT)
	forward.exits(130)
	r.playpen("stop", "w").exits(0)
	r.gc()

	runs := decode[[]report](r.playpen("runs", "--json").exits(0))
	for _, run := range runs {
		r.playpen("verify", run.ID).exits(0)
		r.playpen("show", run.ID).exits(0).shows(run.ID)
		r.playpen("reproduce", run.ID).fails().says("depended on the workspace w")
	}
	for _, id := range []string{exec, get} {
		r.playpen("get", id, id).exits(0)
	}
	if len(runs) != 6 || r.read(exec+"/out") != "data" || r.read(get+"/"+r.show(get).paths()[0]) != "data" {
		t.Errorf("there are %d runs, or their outputs differ", len(runs))
	}
	r.gc("--older-than", "0")
	r.playpen("cp", "w:out", "-").exits(0).prints("data")
}
